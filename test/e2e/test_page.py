"""`dtc inspect --html`, in a browser."""

import re

import pytest
from browser import ask, needs_chromium
from harness import MODELS

MARKUP = "<script><img src=x onerror=alert(1)><!--"
MODEL = f"""
    from nn import Linear, Tanh, cross_entropy

    module Block():
        up, down = Linear(64, 256, bias=False), Linear(256, 64, bias=False)

        def forward(x):
            return x + down(tanh(up(x)))

    module Net():
        blocks = [Block() for _ in range(3)]
        heads = {{"{MARKUP}": Linear(64, 10, bias=False)}}
        ends = {{"</script>": Tanh()}}

        def forward(x, y):
            for block in blocks:
                x = block(x)
            return cross_entropy(ends["</script>"](heads["{MARKUP}"](x)), y)
    """
RECIPE = """
    model.source = "<b>&amp;.dt"
    data = { shapes = { x = "f32[64]", y = "i64[]" }, batch_size = 4096 }
    train = { steps = 1, accumulate = 2 }
    optimizer.name = "adam"
    parallel = { data = 2, zero = 3 }
    """
LOOK_AROUND = """
    const legend = () => all("#memory .legend div").map((entry) => [
        entry.textContent.replace(entry.lastChild.textContent, ""), Number(entry.dataset.bytes)]);
    const nodes = () => texts("#graph .node .strong");
    seen.title = texts("h1");
    seen.peak = legend();
    seen.buffers = rows("memory");
    point(all("#memory svg")[0], "click", 0.999);
    seen.end = legend();

    seen.lanes = all("#schedule .stream").map((lane) => [
        lane.firstChild.textContent, [...lane.querySelectorAll("path")].map((path) =>
            path.getAttribute("fill").slice(6, -1)).sort()]);
    const ticks = () => texts("#schedule svg > text");
    seen.ticks = ticks();
    point(all("#schedule svg")[0], "pointerdown", 0.4);
    point(all("#schedule svg")[0], "pointerup", 0.5);
    seen.zoomedTicks = ticks();

    seen.parameters = rows("parameters");
    Object.assign(all("#parameters input")[0], { value: "1.UP" }).dispatchEvent(new Event("input"));
    seen.filtered = rows("parameters");

    seen.modules = rows("modules");
    seen.nodes = nodes();
    seen.edges = all("#graph .edge").length;
    press("#graph .node.module:not(.open)", "1Block");
    seen.unfolded = nodes();
    for (const node of all("#graph .node")) point(node, "pointermove");
    press("#graph button", "Backward");
    seen.backward = nodes();
    seen.markup = all("img, h1 *, code *").length;
    """
WEIGHTS = 3 * 2 * 64 * 256 + 64 * 10


def write_page(project, plan, *flags):
    project.run("dtc", "inspect", plan, "--html", "page.html", *flags)
    return project.path / "page.html"


@pytest.fixture(scope="module")
def plan(shared_project):
    shared_project.write("<b>&amp;.dt", MODEL)
    shared_project.write("recipe.toml", RECIPE)
    return shared_project.compile().rename(shared_project.path / "<i>é.plan")


@pytest.fixture(scope="module")
def seen(shared_project, plan):
    return ask(write_page(shared_project, plan), LOOK_AROUND)


@needs_chromium
def test_memory_adds_up_to_the_plan(shared_project, plan, seen):
    peak, end = dict(seen["peak"]), dict(seen["end"])
    total = peak.pop("At the peak")
    assert total == sum(peak.values()) == shared_project.inspect(plan)["live_bytes"][0]
    assert peak["Parameters"] == 4 * WEIGHTS / 2
    assert peak["Optimizer state"] == pytest.approx(2 * peak["Parameters"], abs=64)
    assert peak["Gradients"] >= peak["Parameters"]
    assert peak["Gathered or cast weights"] > 0
    # Each block keeps the result of its tanh, for a micro-batch's 1024 rows on a rank.
    assert peak["Activations"] >= 2 * 1024 * 256 * 4
    assert end["Activations' gradients"] == 0
    assert end["Activations"] < 1024


@needs_chromium
def test_the_largest_buffers_name_their_line(seen):
    kind, module, _, source, tensor, _ = seen["buffers"][0]
    assert (kind, tensor[:13]) == ("Activations", "f32[1024,256]")
    assert re.fullmatch(r"blocks\.\{0.[12]\}", module)
    assert source.startswith("<b>&amp;.dt:7:")


@needs_chromium
def test_the_schedule_has_a_lane_for_each_stream(seen):
    lanes = dict(seen["lanes"])
    assert list(lanes) == ["Compute", "Communication"]
    assert lanes["Compute"] == ["backward", "forward", "update"]
    assert {"all_gather", "reduce_scatter"} <= set(lanes["Communication"])
    assert seen["ticks"][0] == "0" != seen["zoomedTicks"][0]


@needs_chromium
def test_parameters_show_their_sharding(seen):
    assert len(seen["parameters"]) == 3
    assert seen["filtered"] == [
        [
            *("blocks.1.up.weight", "f32[256,64]", "dim 0 over data (2)", "[128,64]", "32 KiB"),
            *("likewise", "64 KiB"),
        ]
    ]


@needs_chromium
def test_modules_sum_what_they_contain(seen):
    rows = {row[0]: row[1:] for row in seen["modules"]}
    assert rows["model"][:2] == ["Net", "98.9 k"]
    # Three products for each of two layers, on a rank's 2048 rows, and a little besides.
    flops = 6 * 2 * 2048 * 64 * 256
    assert rows["1"][:2] == ["Block", "32.8 k"]
    assert float(rows["1"][2].removesuffix(" M")) * 1e6 == pytest.approx(flops, rel=0.03)


@needs_chromium
def test_the_graph_unfolds(seen):
    assert {"x", "y", "blocks", "0", "1", "2"} <= set(seen["nodes"])
    assert seen["edges"] >= 5
    assert {"up", "down"} <= set(seen["unfolded"]) - set(seen["nodes"])
    assert seen["backward"] != seen["unfolded"]


@needs_chromium
def test_names_stay_text(seen):
    assert seen["title"] == ["<i>é.plan"]
    assert f"heads.{MARKUP}.weight" in [row[0] for row in seen["parameters"]]
    assert MARKUP in [row[0] for row in seen["modules"]]
    assert seen["markup"] == 0


@needs_chromium
def test_a_page_of_vit_l_stays_small(project):
    sizes = {"width": 1024, "depth": 24, "heads": 16, "mlp_width": 4096}
    settings = {
        **{f"model.args.{name}": size for name, size in sizes.items()},
        "data.shapes.image": "f32[3,224,224]",
        "data.shapes.label": "i64[]",
        "parallel.data": 8,
        "parallel.zero": 3,
        "memory.offload": ["optimizer"],
    }
    plan = project.compile(settings, recipe=MODELS / "vit.dt")
    page = write_page(project, plan)
    script = """
        seen.elements = all("*").length;
        seen.peak = Number(all("#memory .total")[0].dataset.bytes);
        seen.lanes = texts("#schedule .stream .strong");
        seen.parameters = texts("#parameters .name");
        seen.modules = rows("modules").map(([name]) => name);
        seen.tooWide = all("table").filter((t) => t.offsetWidth > t.parentNode.clientWidth).length;
        press("#graph button", "Update");
        seen.updateElements = all("*").length;
        """
    seen = ask(page, script)
    blocks = [name for name in seen["modules"] if name.startswith("encoder_layer")]
    assert blocks == [f"encoder_layer_{number}" for number in range(24)]
    assert seen["tooWide"] == 0
    assert page.stat().st_size < 8 << 20
    assert max(seen["elements"], seen["updateElements"]) < 5000
    assert seen["peak"] == project.inspect(plan)["live_bytes"][0]
    assert seen["lanes"] == ["Compute", "Communication", "Swap in", "Swap out"]
    assert "encoder.layers.encoder_layer_{0\u201323}.mlp.0.weight" in seen["parameters"]


def test_the_page_refers_to_nothing_outside(shared_project, plan):
    text = write_page(shared_project, plan).read_text()
    assert "default-src 'none'" in text
    assert re.findall(r"https?://[^\"]*", text) == ["http://www.w3.org/2000/svg"]


def test_bad_requests_leave_no_page(project, plan):
    def error(*flags):
        return project.error("dtc", "inspect", plan, "--html", *flags)

    assert "absent/page.html" in error("absent/page.html")
    assert "--device" in error("page.html", "--device", "h100")
    assert "is an input of the command" in error(plan)
    assert list(project.path.iterdir()) == []
