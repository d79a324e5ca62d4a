// node stand_in.js slack|telegram [SEED] serves on a free loopback port and prints its URL.
const [platform, seed] = process.argv.slice(2);

if (platform === "slack") {
  const { createEmulator } = await import("emulate");
  const options = { service: "slack", hostname: "127.0.0.1", port: 0, seed: JSON.parse(seed) };
  const { url } = await createEmulator(options);
  console.log(`http://127.0.0.1:${new URL(url).port}`);
} else {
  const { default: TelegramServer } = await import("telegram-test-api");
  const telegram = new TelegramServer({ host: "127.0.0.1", port: "0" }); // It takes 0 for unset.
  await telegram.start();
  console.log(`http://127.0.0.1:${telegram.server.address().port}`);
}
