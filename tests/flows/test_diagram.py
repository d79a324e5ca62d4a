import re

from hellig import Instruction
from hellig.flows import Flow, diagram


def test_a_diagram_has_each_step_and_both_ways_out_of_an_if(load):
    source = """flow ship
      ask "Go?" choices=yes,no by=release -> go
      if go == no
        done
      tool deploy env=prod
      say Shipped
    """
    assert diagram(load(source)["ship"]).splitlines() == [
        "flowchart TD",
        '  n0(["/ship"])',
        "  n1[/\"ask 'Go?' choices=yes,no by=release → go\"/]",
        '  n2{"go == no"}',
        '  n3(["done"])',
        '  n4[["tool deploy env=prod"]]',
        "  n5[\"say 'Shipped'\"]",
        '  n6(["done"])',
        "  n0 --> n1",
        "  n1 --> n2",
        "  n2 -->|yes| n3",
        "  n2 -->|no| n4",
        "  n4 --> n5",
        "  n5 --> n6",
    ]


def test_text_cannot_leave_its_label():
    text = '"] --> x\nclick n0 <b>&amp; `c` *d* %%{init}%% $$e$$ #35;'
    steps = [Instruction.if_("a", "==", text, [Instruction.say(text)])]
    lines = diagram(Flow("a", instructions=steps)).splitlines()
    assert len(lines) == 9
    for line in lines[2:4]:
        _, label, _ = line.split('"')
        assert not set(re.sub(r"#\d+;", "", label)) & set("<>&`*%$#;")
        assert "click n0" in label


def test_a_long_question_still_shows_who_answers():
    step = Instruction.ask("word " * 1000, "ok", by="release")
    node = diagram(Flow("a", instructions=[step])).splitlines()[2]
    assert len(node) < 150
    assert "by=release" in node
