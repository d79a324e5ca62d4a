"""Notices, buttons and typed values in a served bot."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import pytest
from babel.messages import Catalog, pofile

from hellig import Bot, Context
from tests.locales.messages import list_message_ids

FLOWS = """
flow pay "Pay"
  ask "Amount?" -> amount
  tool transfer amount={amount} fee=1.125 -> result
  say "{result}"

flow book "Book"
  ask "Day?" type=date -> day
  ask "Price?" type=float default=1.125 timeout=1h remind=20m -> price
  say "{day} {price}"

flow vote "Vote"
  ask "Agreed?" choices=Yes,No by=finance -> verdict
  say "{verdict}"

flow sum "Sum"
  ask "Numbers?" -> numbers
  tool add numbers={numbers} -> total
  say "{total}"
"""


@dataclass
class Expense:
    amount: Decimal
    paid: bool
    rates: list[float]
    note: str = ""


@pytest.fixture
def create_bot(tmp_path):
    (tmp_path / "all.flow").write_text(FLOWS)

    def create(locale, **options):
        roles = {"finance": ["slack:U1", "slack:U2"]}
        bot = Bot(flows=tmp_path / "all.flow", roles=roles, locale=locale, **options)

        @bot.tool(approve="finance")
        def transfer(amount: Decimal, fee: float) -> str:
            return f"Paid {amount} + {fee}"

        @bot.tool
        def add(numbers: list[float]) -> float:
            return sum(numbers)

        @bot.flow(description="Lend")
        async def lend(ctx: Context, amount: Decimal) -> None:
            period = await ctx.ask("Period?", type=timedelta)
            is_urgent = await ctx.ask("Urgent?", type=bool)
            await ctx.request_approval(f"Lend {amount} for {period}?", by="finance", quorum=2)
            await ctx.say(f"Lent {amount}, {is_urgent}")

        @bot.flow(description="Expense")
        async def expense(ctx: Context) -> None:
            await ctx.say(repr(await ctx.ask("Expense?", type=Expense)))

        @bot.flow(description="When")
        async def when(ctx: Context) -> None:
            await ctx.say(str(await ctx.ask("Day?", type=date)))

        return bot

    return create


def test_flow_file_reads_answers_by_the_locale_but_not_its_own_values(hellig, create_bot):
    chat = hellig(create_bot("de"))
    ada = chat.person("Ada")
    ada.dms("book")
    ada.dms("4.3.27")
    chat.expect("4.3.27 ist mehrdeutig")
    ada.dms("04.03.2027")
    ada.dms("2.499")
    chat.expect("2027-03-04 2499.0")
    ada.dms('book day="4. März 2027"')
    chat.advance(minutes=61)
    chat.expect("2027-03-04 1.125")
    ada.dms("sum")
    ada.dms("1,5, 2.000; 3")
    chat.expect("2004.5")


def test_values_from_code_are_not_read_by_the_locale(hellig, create_bot):
    chat = hellig(create_bot("de"))
    chat.start("book", day="2027-03-04", price="2.499")
    chat.expect("2027-03-04 2.499")


@pytest.mark.parametrize("answer", ["Genehmigen", "genehmigen!", "Approve"])
def test_tool_approval_takes_the_translated_label(hellig, create_bot, answer):
    chat = hellig(create_bot("de"))
    ada, bob = chat.person("Ada"), chat.person("Bob", id="slack:U1")
    ada.says("pay amount=2.499")
    assert chat.expect("transfer ausführen?").buttons == ("Genehmigen", "Ablehnen")
    bob.replies("vielleicht")
    chat.expect("Bitte antworte mit Genehmigen oder Ablehnen.")
    bob.replies(answer)
    chat.expect("Paid 2499 + 1.125")
    assert "Bob hat Genehmigen gewählt." in str(chat)


def test_apps_own_choices_are_not_translated(hellig, create_bot):
    chat = hellig(create_bot("de"))
    chat.person("Ada").says("vote")
    assert chat.expect("Agreed?").buttons == ("Yes", "No")


def test_replay_does_not_depend_on_the_locale(hellig, create_bot):
    chat = hellig(create_bot("de"))
    ada, bob = chat.person("Ada"), chat.person("Bob", id="slack:U1")
    cat = chat.person("Cat", id="slack:U2")
    ada.says("lend")
    ada.replies("2.499")
    ada.replies("1,5 Tage")
    ada.clicks("Ja")
    request = chat.expect("Lend 2499 for 1 day, 12:00:00?")
    ada.says("pay")
    ada.replies("2.499")
    chat.redeploy(create_bot("en"))
    bob.clicks("Genehmigen")
    chat.expect("Paid 2499 + 1.125")
    bob.clicks("Genehmigen", on=request)
    cat.clicks("Genehmigen", on=request)
    chat.expect("Lent 2499, True")


def test_auto_follows_each_person(hellig, create_bot):
    chat = hellig(create_bot("auto"))
    ada, eve = chat.person("Ada", locale="de-DE"), chat.person("Eve", locale="en-US")
    bob = chat.person("Bob", id="slack:U1", locale="fr")
    cat = chat.person("Cat", id="slack:U2", locale="ja")
    for person, expected in (ada, "2027-03-04"), (eve, "is ambiguous"), (cat, "is ambiguous"):
        person.dms("when")
        person.dms("04.03.2027")
        chat.expect(expected)
    bob.dms("!status")
    chat.expect("Rien n’est en cours ici.")
    ada.dms("pay amount=2.499")
    chat.expect("Ich habe 2 Personen privat gefragt.")
    assert chat.expect("Exécuter transfer ?").buttons == ("Approuver", "Refuser")
    assert chat.expect("Run transfer?").buttons == ("Approve", "Deny")
    bob.dms("refuser")
    chat.expect("Abgelehnt: transfer wurde nicht ausgeführt.")
    for outcome in "Bob a choisi Refuser.", "Bob chose Deny.", "Bob hat Ablehnen gewählt.":
        assert outcome in str(chat)


def test_auto_takes_a_label_in_the_language_of_the_buttons(hellig, create_bot):
    chat = hellig(create_bot("auto"))
    chat.person("Ada", locale="de").says("pay amount=5")
    chat.person("Bob", id="slack:U1", locale="es-LA").replies("Genehmigen")
    chat.expect("Paid 5 + 1.125")


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_auto_reads_the_platforms_setting(world):
    world.platform.locales |= {"ada": "pt-BR"}
    await world.serve('flow go\n  ask "Go?" choices=Red,Blue -> x', locale="auto")
    await world.dm("ada", "go")
    await world.click("ada", question := world.last, "Red")
    assert await world.dm("ada", "!status") == ["Não há nada em andamento aqui."]
    assert await world.dm("bob", "!status") == ["Nothing is running here."]
    await world.click("ada", question, "Red")
    await world.until(lambda: world.platform.notices)
    assert world.platform.notices == [("ada", "Essa pergunta não está mais aberta.")]


@pytest.mark.parametrize("platform_name", ["telegram"])
@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_form_is_asked_in_the_locale(world):
    flow = 'flow go\n  ask "Expense?" type=Expense -> x\n  say "{x}"'
    await world.serve(flow, locale="de", classes=[Expense])
    await world.dm("ada", "go")
    await world.dm("ada", "7")
    assert world.last.buttons == ["Ja", "Nein", "Zurück"]
    for text in "zurück", "2.499", "ja", "1,5; 2", "uberspringen":
        await world.dm("ada", text)
    assert world.last.text == repr(Expense(Decimal(2499), True, [1.5, 2.0]))


def test_app_adds_a_language_and_rewords_a_notice(hellig, create_bot, tmp_path):
    entry = 'msgid "Nothing is running here."\nmsgstr "{}"\n'
    (tmp_path / "de.po").write_text(entry.format("Alles ruhig."))
    (tmp_path / "en.po").write_text(entry.format("All quiet."))
    (tmp_path / "it/LC_MESSAGES").mkdir(parents=True)
    (tmp_path / "it/LC_MESSAGES/hellig.po").write_text(entry.format("Tutto tace."))
    chat = hellig(create_bot("auto", catalogs=tmp_path))
    for locale, status, help in (
        ("de-AT", "Alles ruhig.", "Das kann ich:"),
        ("", "All quiet.", "I can do these:"),
        ("it", "Tutto tace.", "I can do these:"),
    ):
        person = chat.person(f"Ada{locale}", locale=locale)
        person.dms("!status")
        chat.expect(status)
        person.dms("!help")
        chat.expect(help)
    person.dms("when")
    person.dms("4 marzo 2027")
    chat.expect("2027-03-04")


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
async def test_pseudo_locale_shows_no_untranslated_text(world, tmp_path):
    catalog = Catalog("en", fuzzy=False)
    for id in list_message_ids():
        catalog.add(id, f"⟦{id}⟧" if isinstance(id, str) else tuple(f"⟦{form}⟧" for form in id))
    with (tmp_path / "en.po").open("wb") as file:
        pofile.write_po(file, catalog)
    flows = """
    flow q1 "1"
      ask "2?" type=int timeout=1h remind=40m -> q3
      ask "4?" choices=5,6 by=r7 -> q8
      tool q9
    flow q10 "11" allow=r7
      ask "12?" type=Expense -> q13
    """
    runtime = Bot().runtime.register_tool("q9", lambda: 1 / 0, approve="r7")
    allowed = {"HELLIG_ALLOW": f"{world.id('ada')},{world.id('zed')}"}
    options = {"catalogs": tmp_path, "classes": [Expense]}
    await world.serve(flows, runtime, roles={"r7": ["bob"]}, env=allowed, **options)
    await world.dm("eve", "0")
    for text in "0", "!whoami", "q10", "!q1 q3=x", '!q1 q3="', "!q1 q0=1", "q1", "1,000", "!q1":
        await world.dm("ada", text)
    await world.wait(2500)
    await world.dm("ada", "!status")
    await world.wait(2500)
    await world.mention("ada", "q1 q3=1")
    await world.click("ada", question := world.last, "5")
    await world.click("bob", question, "5")
    await world.click("bob", question, "5")
    await world.click("bob", world.last, "⟦Approve⟧")
    for text in "q10", "x", "!cancel", "!cancel", "!reset", "!plan":
        await world.dm("bob", text)
    platform = world.platform
    texts = [text for post in platform.shown for text in (*post.versions, *post.buttons)]
    texts += [text for _, text in platform.notices]
    assert len(texts) > 20
    own_text = r"⟦[^⟦⟧]*⟧|flow .*|ask .*|/\w+|@ada|@bob|Amount|Probe"
    for text in texts:
        while (remainder := re.sub(own_text, "", text)) != text:
            text = remainder
        assert not re.search("[A-Za-z]{2}", text), text
