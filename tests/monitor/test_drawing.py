import itertools
import random
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from ddf_core import events
from ddf_core.monitor.drawing import plan_svg
from ddf_core.monitor.layout import CARD_HEIGHT, CARD_WIDTH, Shape, lay_out
from ddf_core.monitor.log import Log
from ddf_core.monitor.page import saved_page, view

TEXTS = ['<i id="x">', '"><i id=x>', "</template><i>", "</title><i>", "]]>&lt;<!--", "{'a'} \\N é 漢"]


@pytest.mark.parametrize("seed", range(12))
def test_any_plan_is_laid_out_whole_and_without_overlap(seed):
    rng = random.Random(seed)
    shapes = []
    for position in range([1, 5, 30, 200][seed % 4]):
        inputs = {
            max(0, position - rng.choice([1, 1, 1, 2, 9, 90])) for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))
        }
        shapes.append(Shape(tuple(inputs - {position}), rng.choice([position // 6] * 9 + [None])))
    layout = lay_out(tuple(shapes))
    assert set(layout.arrows) == {(source, at) for at, shape in enumerate(shapes) for source in shape.inputs}
    for (x, y), (other_x, other_y) in itertools.combinations(layout.cards.values(), 2):
        assert abs(x - other_x) >= CARD_WIDTH or abs(y - other_y) >= CARD_HEIGHT
    for position, shape in enumerate(shapes):
        x, y = layout.cards[position]
        around = [
            stage
            for stage, box in layout.stages.items()
            if box.x <= x <= box.x + box.width - CARD_WIDTH and box.y <= y <= box.y + box.height - CARD_HEIGHT
        ]
        assert around == ([] if shape.stage is None else [shape.stage])


def test_a_huge_plan_is_drawn_around_its_failure(write, opening):
    start, action, _ = opening()
    action.operators = [
        events.Operator(at, f"op{at}", "", "", [at - 1] * (at > 10), [], 0) for at in range(10, 2010)
    ]
    stage = events.StageStarted(1, 3, "all", [list(range(10, 2010))], 1)
    write(start, action, stage, events.StageFinished(3, [], 1500), events.ActionFinished(1, 1.0, "wrong"))
    log = Log(write.path)
    log.refresh()
    elements, texts = structure(view(log, ""))
    assert {"op1500", "600 of 2,000 operators are drawn."} <= set(texts)
    assert elements.count(("aside", ["class", "data-details"])) == 600


def structure(page):
    """Each element with its attributes' names, and all the text."""
    parser, elements, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda name, attributes: elements.append((name, [key for key, _ in attributes]))
    parser.handle_data = texts.append
    parser.feed(page)
    return elements, texts


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_text_in_the_page_and_the_saved_file(write, opening, text):
    def pages(text):
        write.path.write_text("")
        write(
            *opening(text=text, time=1.0),
            events.TaskFinished(3, 0, text, 1.0, 1.0, 1, 1, {}, time=2.0),
            events.StrategyChosen(1, 2, text, text),
            events.RoundFinished(1, text, 1, 1.0),
            events.Reused(text),
            events.StageFinished(3, [events.Share(2, 1, 1.0)], 2, time=2.0),
            events.ActionFinished(1, 1.0, text, text, time=2.0),
        )
        log = Log(write.path)
        log.refresh()
        return structure(view(log, "") + saved_page(log))

    (elements, texts), (plain_elements, _) = pages(text), pages("plain")
    assert elements == plain_elements
    assert texts.count(text) > 10


@pytest.mark.parametrize("text", [*TEXTS, "\x00\x1b\ud800"])
def test_a_picture_is_well_formed_whatever_the_names(opening, text):
    picture = ElementTree.fromstring(plan_svg(opening(text=text)[1:]).encode())
    kinds = {element.tag.removeprefix("{http://www.w3.org/2000/svg}") for element in picture.iter()}
    assert kinds == {"svg", "style", "g", "rect", "text", "title", "path"}
    assert (text if text.isprintable() else "\ufffd" * 3) in picture.itertext()
