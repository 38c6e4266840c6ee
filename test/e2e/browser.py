"""Opens a page in headless Chromium, and asks it questions."""

import html
import json
import re
import shutil
import subprocess

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")

FLAGS = [
    "--headless",
    "--no-sandbox",  # Its sandbox refuses to run as root, which CI may be.
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,900",
]
# Comes before the page's own script.
WATCH = """<script>
    const problems = [];
    addEventListener("error", (event) => problems.push(event.message ?? "failed to load"), true);
    addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
    </script>"""
HELPERS = """
    const all = (selector) => [...document.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((element) => element.textContent);
    const rows = (id) => all(`#${id} tbody tr`).map((r) => [...r.cells].map((c) => c.textContent));
    const named = (selector, text) => all(selector).find((e) => e.textContent.startsWith(text));
    /** Sends an event to a point of the element, given as shares of its width and height. */
    function point(element, type, x = 0.5, y = 0.5) {
      const box = element.getBoundingClientRect();
      const at = { clientX: box.left + x * box.width, clientY: box.top + y * box.height };
      element.dispatchEvent(new PointerEvent(type, { ...at, bubbles: true }));
    }
    const press = (selector, text) => point(named(selector, text), "click");
    """


def ask(page, script):
    """Runs `script` in the loaded page, and returns what it put into the object `seen`."""
    probe = f"""<script>addEventListener("load", () => {{
        const seen = {{}};
        {HELPERS}
        try {{ {script} }} catch (error) {{ problems.push(error.stack); }}
        problems.push(...performance.getEntriesByType("resource").map(({{ name }}) => name));
        document.body.textContent = JSON.stringify({{ seen, problems }});
        }});</script>"""
    copy = page.with_name("probed.html")
    copy.write_text(page.read_text().replace("</head>", f"{WATCH}{probe}</head>", 1))
    profile = f"--user-data-dir={page.with_name('chromium')}"
    command = ["chromium", *FLAGS, profile, "--dump-dom", copy.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    body = re.search(r"<body>(\{.*\})</body>", result.stdout, re.DOTALL)
    assert body, result.stderr
    answer = json.loads(html.unescape(body[1]))
    assert answer["problems"] == []
    return answer["seen"]
