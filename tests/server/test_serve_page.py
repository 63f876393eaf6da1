"""The web page as a person uses it, and the picture of the cache behind it."""

import os
import re

import pytest
from browser import Page, start_chromium
from chats import CAPITALS, ask, letters, prompt_tokens, say, tiny
from reciter import CHATML, reciter
from selenium.webdriver import ActionChains, Keys
from serving import wait_until

REPLY = """<think>Count the <b>knots</b>.</think>It is **three**:

```python
def count(): return "<3>"
```

| cord | knots |
|---|--:|
| red | 3 |
"""
HOSTILE = """<script>window.hit = 1</script> <img src=x onerror="window.hit = 1"> <iframe src="/props"></iframe>

[a](javascript:window.hit=1) [b](JaVaScRiPt&#58;window.hit=1) [c](data:text/html,x) <javascript:window.hit=1>
![d](http://127.0.0.1:1/seen.png) [e](https://example.org/ '" onmouseover="window.hit=1')

```"><img/src=x/onerror=window.hit=1>
</code></pre><style>body{display:none}</style>
```

```constructor
x
```

```html
<img src=x onerror="window.hit = 1">
```
"""
ENDLESS = ["--ignore-eos", "--grammar", "root ::= ([A-Z]{1,9} [ ])+"]


@pytest.fixture(scope="module")
def chromium():
    driver = start_chromium()
    yield driver
    driver.quit()


def reciting(serve, tmp_path, text, *flags):
    template = CHATML + "{# <think> #}"
    return serve("-m", reciter(tmp_path / "model.gguf", text, template, markers=["<think>", "</think>"]), *flags)


def test_a_chat_by_keyboard_is_shown_and_survives_a_reload(chromium, serve, tmp_path):
    page = Page(chromium, reciting(serve, tmp_path, REPLY, "--api-prefix", "/behind/proxy"))
    wait_until(lambda: page.texts("#model") == ["model.gguf"])
    page.type("How", Keys.SHIFT, Keys.ENTER, Keys.SHIFT, "many?", Keys.ENTER)
    page.wait_for_reply()
    page.type("Sure?", Keys.ENTER)
    page.wait_for_reply()
    for _ in range(2):
        assert page.texts(".user .body") == ["How\nmany?", "Sure?"] and page.texts("strong") == ["three"] * 2
        assert page.texts(".hljs-string") == ['"<3>"'] * 2 and page.texts("td.right") == ["3"] * 2
        assert not page.one(".assistant details div").is_displayed()
        page.run("document.querySelector('.assistant summary').focus()")
        ActionChains(chromium).send_keys(Keys.ENTER).perform()
        assert page.one(".assistant details div").text == "Count the <b>knots</b>."
        first, second = page.texts(".assistant .stats")
        size = len("<user\nHow\nmany?>\n<assistant\n")
        assert f"0 reused, {size} computed" in first and "Miss: a new conversation" in first
        assert re.match(rf"{size} reused, \d+ computed\d+ tokens at [\d.]+/s", second)
        chromium.refresh()
    assert page.complaints() == []


def test_stop_keeps_what_was_written_and_ends_the_work(chromium, serve):
    server = serve(*tiny("full"), *ENDLESS, "--metrics")
    page = Page(chromium, server)
    for stop in [lambda: page.press("Stop"), lambda: page.type(Keys.ESCAPE), chromium.refresh]:
        page.type("Go", Keys.ENTER)
        wait_until(lambda: len(page.texts(".assistant .body")[-1]) > 20)
        stop()
        wait_until(lambda: server.metrics()["requests_processing"] == 0)
        wait_until(lambda: page.texts(".assistant .stats")[-1].endswith("Stopped"))
        assert len(page.texts(".assistant .body")[-1]) > 20
        page.one("#draft").click()


def test_edit_regenerate_and_saved_chats(chromium, serve):
    page = Page(chromium, serve(*tiny("full"), *ENDLESS, "--temp", 5))
    page.set(maxTokens=12, system="Be brief.")
    for text in ["First", "Second", "Third"]:
        page.say(text)
    before = page.texts(".assistant .body")
    page.press("Regenerate")
    page.wait_for_reply()
    again = page.texts(".assistant .body")
    assert again[:2] == before[:2] and again[2] != before[2] and ", 1 computed" in page.texts(".stats")[-1]

    page.press("Edit", 2)
    page.type(" thoughts", Keys.CONTROL, Keys.ENTER)
    page.wait_for_reply()
    assert page.texts(".user .body") == ["First", "Second thoughts"]
    assert "Miss: message 3 changed" in page.texts(".stats")[-1] and "token limit" in page.texts(".stats")[-1]

    page.press("New chat")
    page.say("Other")
    assert page.texts("#chats .title") == ["Other", "First"]
    page.press("First")
    assert page.texts(".user .body") == ["First", "Second thoughts"]
    page.one("#chats .delete").send_keys(Keys.ENTER)
    chromium.switch_to.alert.accept()
    chromium.refresh()
    assert page.texts("#chats .title") == ["First"]


def test_hostile_markdown_stays_text(chromium, serve, tmp_path):
    page = Page(chromium, reciting(serve, tmp_path, HOSTILE))
    page.say(HOSTILE.splitlines()[0])
    assert page.texts(".user .body") == [HOSTILE.splitlines()[0]] and "<script>" in page.texts(".assistant p")[0]
    made = page.run("return [...document.querySelectorAll('.body *, #chats .title *')]")
    assert {one.tag_name for one in made} == {"p", "br", "a", "div", "span", "button", "pre", "code"}
    names = page.run("return arguments[0].flatMap(one => one.getAttributeNames())", made)
    assert set(names) <= {"class", "type", "href", "title", "target", "rel"}
    links = [one.get_attribute("href") for one in made if one.tag_name == "a"]
    assert links == ["http://127.0.0.1:1/seen.png", "https://example.org/"]
    assert page.run("return window.hit") is None and page.complaints() == []


def test_a_key_is_asked_for_and_the_khipu_is_that_keys_alone(chromium, serve):
    server = serve(*tiny("hybrid"), "--api-key", "mine,theirs", "--memory", "256M")
    shared = say("system", letters(1, 300))
    for key, question in [("mine", "A" * 50), ("mine", "B" * 90), ("theirs", "C" * 2000)]:
        ask(server, [shared, say("user", question)], server.client(key))
    page = Page(chromium, server)
    wait_until(lambda: "needs an API key" in page.one("#notice").text)
    page.set(key="mine")
    page.press("Cache")
    ends = wait_until(lambda: page.texts("#khipu text"))
    assert len(ends) == 2 and abs(int(ends[0]) - int(ends[1])) == 40 and page.texts("#khipu .knot.ram")
    page.run("document.querySelector('.cord').focus()")
    assert "in RAM" in page.one("#detail").text and "shared by 2 texts" in page.one("#detail").text
    assert page.one("[role=meter]").get_attribute("aria-valuemax") == str(256 << 20)

    server.restart()
    page = Page(chromium, server)
    page.set(key="mine")
    page.press("Cache")
    assert sorted(wait_until(lambda: page.texts("#khipu .cord.disk text"))) == sorted(ends)
    assert page.texts("#khipu .knot.disk") and not page.texts("#khipu .ram")


def test_a_phone_in_the_dark(chromium, serve, tmp_path):
    page = Page(chromium, reciting(serve, tmp_path, REPLY + "\n```\n" + "wide " * 40), 360, 640, dark=True)
    page.say("W" * 80)
    widths = "return ['html', '#scroller'].map(name => document.querySelector(name).scrollWidth)"
    assert max(page.run(widths)) <= 360 and not page.one("#new-chat").is_displayed()
    page.press("Chats")
    page.press("New chat")
    assert page.texts(".message") == [] and not page.one("#new-chat").is_displayed()

    def brightness():
        return int(re.search(r"\d+", page.one("body").value_of_css_property("background-color"))[0])

    assert brightness() < 60
    page.set(theme="light")
    assert brightness() > 200


def test_a_failure_is_shown_and_the_message_is_kept(chromium, serve):
    page = Page(chromium, serve("-m", tiny("full")[1], "-c", 64))
    page.say("X" * 80)
    assert "exceeds the available context size" in page.one(".assistant .failure").text
    assert page.texts(".user .body") == ["X" * 80]


def test_the_cords_are_the_tree_of_the_prompts(serve):
    server = serve(*tiny("full"), "--no-ui", "--cache-disk", 0)
    chats = [[say("user", "S" * 100 + ending)] for ending in ["A" * 70, "B" * 10 + "C", "B" * 10 + "DD"]]
    for chat in chats:
        ask(server, chat, max_tokens=1, logit_bias=CAPITALS)
    sizes = [len(prompt_tokens(server, chat)) for chat in chats]
    fork = len(os.path.commonprefix([prompt_tokens(server, chat) for chat in chats]))
    cords = server.get("/cache").json()["cords"]
    wanted = [(0, fork), (fork, sizes[0]), (fork, fork + 10), (fork + 10, sizes[1]), (fork + 10, sizes[2])]
    assert sorted((cord["start"], cord["end"]) for cord in cords) == sorted(wanted)
    assert all(cords[cord["parent"]]["end"] == cord["start"] for cord in cords[1:])
    assert server.get("/").status_code == 404
