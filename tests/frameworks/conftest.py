import pytest

from hellig import Bot
from tests.fakes.openai import FakeOpenAI
from tests.frameworks.shop import AGENT_FACTORIES, Shop

# Each of these would otherwise contact its vendor.
OFFLINE_SETTINGS = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture(autouse=True)
def model(monkeypatch):
    with FakeOpenAI() as model:
        for name, value in (OFFLINE_SETTINGS | model.env).items():
            monkeypatch.setenv(name, value)
        yield model


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=AGENT_FACTORIES)
def create_agent(request):
    return AGENT_FACTORIES[request.param]


class Support:
    """A bot whose flow runs an agent. Ada starts it, and Bob approves."""

    def __init__(self, hellig, create_agent, prompt="Refund A1", **options):
        self._create_agent, self._prompt = create_agent, prompt
        self._options = {"approve": "finance"} | options
        self.outputs = []
        self.chat = hellig(self.create_bot())
        self.ada, self.bob = self.chat.person("Ada", "finance"), self.chat.person("Bob", "finance")

    def create_bot(self):
        """Return a new bot with a new agent, as a new process would have."""
        self.bot, agent = Bot(roles={"finance": []}), self._create_agent()

        @self.bot.flow
        async def support(ctx):
            self.run_id = ctx.run_id
            output = await ctx.run_agent(agent, self._prompt, **self._options)
            await ctx.ask("Anything else?")
            self.outputs.append(output)

        return self.bot

    def start(self):
        self.ada.says("support")
        return self

    def replace_process(self):
        self.chat.crash()
        self.chat.redeploy(self.create_bot())

    def get_output(self):
        """Return the agent's output, as a new process reads it from the store."""
        self.chat.expect("Anything else?")
        self.replace_process()
        self.ada.replies("no")
        (output,) = self.outputs
        return output


@pytest.fixture
def start(hellig):
    return lambda *args, **options: Support(hellig, *args, **options).start()


@pytest.fixture
def support(hellig):
    return lambda *args, **options: Support(hellig, *args, **options)
