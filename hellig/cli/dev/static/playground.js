import { refreshPage } from "../console/static/console.js";

const toast = Object.assign(document.createElement("p"), { className: "toast", role: "alert" });
toast.popover = "manual"; // The top layer puts it above an open dialog.
document.body.append(toast);
let toastTimer;

function showToast(text) {
  toast.textContent = text;
  toast.hidePopover();
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.hidePopover(), 6000);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const body = new FormData(form, submitter);
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const pane = form.closest(".pane");
  // Cleared at once, so that the next message can be typed while this one is sent.
  if (form.matches(".composer")) form.reset();
  try {
    const response = await fetch(url, { method: "POST", body, redirect: "manual" });
    if (response.status === 401) return location.reload();
    if (response.type !== "opaqueredirect") throw new Error(await response.text());
    toast.hidePopover();
    form.closest("[popover]")?.hidePopover();
    if (form.popover) form.reset();
  } catch (error) {
    if (form.matches(".composer")) form.elements.text.value ||= body.get("text");
    showToast(error.message);
  }
  await refreshPage();
  // A clicked button disappears with its question, and would take the focus with it.
  if (document.activeElement === document.body) pane?.querySelector(".log").focus();
});

document.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (isSend && event.target.matches(".composer textarea")) {
    event.preventDefault();
    event.target.form.requestSubmit();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(".composer [type=file]") && target.files.length) target.form.requestSubmit();
});

document.addEventListener("click", async ({ target }) => {
  if (target.id !== "copy-test") return;
  const field = document.querySelector("#test-dialog textarea");
  field.value = "";
  try {
    field.value = await (await fetch("test")).text();
    await navigator.clipboard.writeText(field.value);
    showToast("Copied to the clipboard.");
  } catch (error) {
    field.select();
    showToast(`Not copied: ${error.message}`);
  }
});
