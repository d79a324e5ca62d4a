from hellig import File

MODEL = {"OPENAI_API_KEY": "a-key-for-the-test", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}


def test_intro_says_both_answers_in_one_line(hellig, bot):
    chat = hellig(bot)
    ada = chat.person("Ada")
    for text in ("intro", "Ada", "Lund"):
        ada.dms(text)
    assert [line.text for line in chat.replies] == ["Hello, Ada from Lund!"]


def test_a_deploy_needs_approval_in_time(hellig, bot):
    chat = hellig(bot)
    ada, bob, eve = chat.person("Ada"), chat.person("Bob", "release"), chat.person("Eve")
    ada.says("/deploy")
    ada.replies("api")
    ada.clicks("prod")
    chat.expect("Deploy api to prod?", "@Bob")
    eve.clicks("Approve")
    chat.expect("waiting for someone in the role release")
    chat.restart()
    bob.clicks("Approve")
    chat.expect("Bob chose Approve", "api is live on prod")

    ada.says("/deploy service=web env=prod")
    chat.advance(hours=24)
    chat.expect("Time ran out")
    assert chat.session().runtime.scope["last"] == "api"


def test_a_denied_deploy_runs_nothing(hellig, load_app):
    chat = hellig(load_app(ROLE_RELEASE="discord:1, discord:2"), platform="discord")
    chat.person("Ada").says("/deploy service=api env=prod")
    chat.person("Bob", id="discord:2").clicks("Deny")
    assert [line.text for line in chat.replies] == ["Bob chose Deny.", "Not deployed."]


def test_the_stand_up_reminds_the_absent_and_sums_up_the_rest(hellig, load_app):
    bot = load_app(ROLE_TEAM="slack:U1,slack:U2,slack:U3,telegram:4", STANDUP_CHAT="slack:C9")
    chat = hellig(bot, start="2027-03-05 08:59+01:00")  # A Friday.
    ada, bob, _ = (chat.person(name, id=f"slack:U{n}") for n, name in enumerate("ABC", 1))
    chat.advance(minutes=1)
    chat.expect("What is your plan for today?")
    ada.replies("Ship the API")
    bob.replies("Review it")
    chat.advance(hours=1)
    assert chat.expect("Reminder").text.endswith("answer. @C")
    chat.advance(hours=1)
    chat.expect("Stand-up: 2 answered", "A: Ship the API", "B: Review it")
    chat.advance(days=2)
    chat.expect_nothing()


def test_without_a_channel_the_stand_up_starts_only_by_name(hellig, bot):
    chat = hellig(bot)
    bob = chat.person("Bob", "team")
    chat.advance(days=7)
    chat.expect_nothing()
    chat.person("Ada").says("standup")
    bob.replies("Ship the API")
    chat.expect("Stand-up: 1 answered")


def claim(chat, amount, receipt):
    ada = chat.person("Ada")
    ada.says("/expense")
    ada.fills_in({"What was it for?": "a taxi"}, amount=amount, receipt=receipt)


def test_finance_sees_the_receipt_and_approves_the_claim(hellig, bot):
    chat = hellig(bot)
    bob = chat.person("Bob", "finance")
    claim(chat, "12,50", File("taxi.pdf", b"%PDF-1.7"))
    chat.expect("Ada claims 12.50 for a taxi", "Pay it?")
    assert [line.file.read() for line in chat.replies if line.file] == [b"%PDF-1.7"]
    chat.restart(days=1)
    bob.clicks("Approve")
    chat.expect("Booked 12.50", "8-byte receipt")


def test_a_bad_claim_never_reaches_finance(hellig, bot):
    chat = hellig(bot)
    claim(chat, "-5", File("taxi.pdf", b"%PDF-1.7"))
    chat.expect("Amount: Input should be greater than 0")
    claim(chat, "5", File("taxi.txt", b"trust me"))
    chat.expect("a picture or a PDF")


def test_without_a_key_there_are_only_flows(hellig, bot):
    chat = hellig(bot)
    chat.person("Ada").dms("tool deploy service=api env=prod")
    chat.expect("/deploy", "/expense", "/intro", "/standup")


def test_with_a_key_the_model_starts_flows_and_writes(hellig, load_app):
    chat = hellig(load_app(**MODEL))
    chat.model.plans([{"flow": "deploy", "answers": {"service": "api", "env": "staging"}}])
    chat.model.replies("Hooray for api!")
    chat.person("Ada").says("please put the api on staging")
    chat.expect("Hooray for api!")
    assert "api is live on staging" in chat.model.requests[1][-1]["content"]


def test_the_model_cannot_deploy_around_the_approval(hellig, load_app):
    chat = hellig(load_app(**MODEL))
    plan = "tool deploy service=api env=prod -> result\nsay {result}"
    chat.model.plans(plan).plans(plan)
    chat.person("Ada").says("deploy the api right now")
    chat.expect("nothing ran")
