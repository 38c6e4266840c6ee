// The commands of a pass as a graph, folded by module. An edge is drawn in the innermost module
// that holds both of its ends, between the two parts of it that do.

const GRAPH_PAGE = 150;

/**
 * Nests the commands in boxes for their modules. Any node has a `depth` and a
 * `parent`; a box has `parts` in the order in which they begin, and `edges` between those.
 */
function foldCommands(commands) {
  const [boxes, leaves, inputs] = [new Map(), new Map(), new Map()];
  const add = (parent, node) => {
    parent?.parts.push(node);
    return Object.assign(node, { parent, depth: parent ? parent.depth + 1 : 0 });
  };
  function boxOf(module) {
    if (!boxes.has(module)) {
      const box = { module, parts: [], edges: new Map(), commands: [], limit: GRAPH_PAGE };
      boxes.set(module, add(module.parent && boxOf(module.parent), box));
    }
    return boxes.get(module);
  }
  function connect(from, to) {
    while (from.parent !== to.parent)
      if (from.depth > to.depth) from = from.parent;
      else to = to.parent;
    if (from === to) return;
    if (!from.parent.edges.has(from)) from.parent.edges.set(from, new Set());
    from.parent.edges.get(from).add(to);
  }
  const root = boxOf(modules.root);
  for (const index of new Set(commands.flatMap((command) => command.inputs)))
    inputs.set(index, add(root, { input: plan.inputs[index] }));
  for (const command of commands) {
    const leaf = add(boxOf(modules.at(command.module)), { command });
    leaves.set(command.number, leaf);
    for (let box = leaf.parent; box; box = box.parent) box.commands.push(command);
    for (const index of command.inputs) connect(inputs.get(index), leaf);
    for (const source of command.sources) if (leaves.has(source)) connect(leaves.get(source), leaf);
  }
  return root;
}

function closedNode(kind, title, note, attributes) {
  [title, note] = [shorten(title, 36), shorten(note, 44)];
  const width = Math.max(title.length * 7.6, note.length * 6.3, 56) + 24;
  const height = 40;
  const element = svg(
    "g",
    { class: `node ${kind}`, ...attributes },
    svg("rect", { width, height, rx: kind === "module" ? 6 : height / 2 }),
    svg("text", { class: "strong", x: width / 2, y: 17 }, title),
    svg("text", { x: width / 2, y: 31 }, note),
  );
  return { element, width, height };
}

/** The events of a node that shows `lines()` under the pointer, and perhaps does something. */
function nodeEvents(lines, action) {
  const alone = (handle) => (event) => {
    event.stopPropagation();
    handle(event);
  };
  return {
    ...(action && { tabindex: 0, role: "button" }),
    pointermove: alone((event) => tooltip.show(event, lines())),
    pointerleave: () => tooltip.hide(),
    click: alone(() => action?.()),
    keydown: alone((event) => event.key === "Enter" && action?.()),
  };
}

/** Returns {element, width, height}. `view` has the set of `open` modules, and `redraw`. */
function drawNode(node, view) {
  if (node.input) return closedNode("input", node.input.name, node.input.type, nodeEvents(() => [node.input.name]));
  if (node.command) {
    const { command } = node;
    const note = command.result?.type ?? formatBytes(command.bytes);
    return closedNode(command.kind, titleOf(command), note, nodeEvents(() => describeCommand(command)));
  }
  const { module, commands } = node;
  const isOpen = view.open.has(module);
  const lines = () => [
    html("b", {}, module.path),
    dotted(module.className, counted(commands.length, "command")),
    `${formatCount(sum(commands, ({ flops }) => flops))} FLOPs`,
    faint(`Click to ${isOpen ? "fold" : "unfold"}`),
  ];
  const events = nodeEvents(lines, () => {
    if (!view.open.delete(module)) view.open.add(module);
    view.redraw(node);
  });
  const drawn = isOpen
    ? openNode(node, view, events)
    : closedNode("module", module.name, dotted(module.className, counted(commands.length, "command")), events);
  node.element = drawn.element;
  return drawn;
}

function openNode(box, view, attributes) {
  const [margin, top] = [14, 32];
  const inside = drawParts(box, view);
  const [name, className] = [box.module.name, box.module.className ?? ""].map((t) => shorten(t, 32));
  const width = Math.max(inside.width, name.length * 7.6 + className.length * 6.5 + 8) + 2 * margin;
  const height = inside.height + top + margin;
  const element = svg(
    "g",
    { class: "node module open", ...attributes },
    svg("rect", { width, height, rx: 8 }),
    svg("text", { x: margin, y: 20 }, svg("tspan", { class: "strong" }, name), svg("tspan", { dx: 8 }, className)),
    svg("g", { transform: `translate(${(width - inside.width) / 2} ${top})` }, inside.elements),
  );
  return { element, width, height };
}

function drawParts(box, view) {
  const drawn = new Map(
    box.parts.slice(0, box.limit).map((part, order) => [part, { ...drawNode(part, view), order }]),
  );
  const edges = [...box.edges]
    .flatMap(([from, targets]) => [...targets].map((to) => [drawn.get(from), drawn.get(to)]))
    .filter(([from, to]) => from && to);
  const nodes = [...drawn.values()];
  const onward = edges.filter(([from, to]) => from.order < to.order);
  if (box.parts.length > box.limit) {
    const events = nodeEvents(
      () => ["Click to show more"],
      () => {
        box.limit += GRAPH_PAGE;
        view.redraw(box);
      },
    );
    const left = `${formatWhole(box.parts.length - box.limit)} left`;
    nodes.push(closedNode("module", "Show more", left, events));
    onward.push(nodes.slice(-2));
  }
  let { paths, width, height } = layOut(nodes, onward);

  // A module that is called again may feed one that began before it. Such edges go around.
  const back = edges.filter(([from, to]) => from.order > to.order);
  const arcs = back.map(([from, to]) => {
    const [y1, y2] = [from.y + from.height - 12, to.y + 12];
    return `M${from.x + from.width / 2} ${y1}H${width + 4}q10 0 10 ${10 * Math.sign(y2 - y1)}` +
      `V${y2 - 10 * Math.sign(y2 - y1)}Q${width + 14} ${y2} ${width + 4} ${y2}H${to.x + to.width / 2 + 1}`;
  });
  if (back.length > 0) width += 16;
  const elements = [
    paths.map((d) => svg("path", { class: "edge", d })),
    arcs.map((d) => svg("path", { class: "edge back", d })),
    nodes.map((n) => fill(n.element, { transform: `translate(${n.x - n.width / 2} ${n.y})` }, [])),
  ];
  return { elements, width, height };
}

function showGraph(section) {
  const canvas = html("div", { class: "canvas" });
  const view = { open: firstUnfolded(40), redraw };
  let [root, phases] = [null, ["forward"]];

  /** The node `kept` stays where it is on the screen. */
  function redraw(kept) {
    const before = kept?.element?.getBoundingClientRect().top;
    const margin = 20;
    const { elements, width, height } = drawParts(root, view);
    const arrow = svg(
      "marker",
      { id: "arrow", viewBox: "0 0 6 6", refX: 5, refY: 3, markerWidth: 5, markerHeight: 5, orient: "auto" },
      svg("path", { d: "M0 0L6 3L0 6Z" }),
    );
    const size = { width: width + 2 * margin, height: Math.max(height, 0) + 2 * margin };
    const { scrollTop } = canvas;
    setChildren(canvas, svg("svg", size, arrow, svg("g", { transform: `translate(${margin} ${margin})` }, elements)));
    canvas.scrollTo((size.width - canvas.clientWidth) / 2, kept ? scrollTop : 0);
    if (before !== undefined) {
      canvas.scrollTop += kept.element.getBoundingClientRect().top - before;
      kept.element.focus({ preventScroll: true });
    }
    tooltip.hide();
  }
  function rebuild() {
    root = foldCommands(plan.commands.filter((command) => phases.includes(command.phase)));
    redraw();
  }

  const passes = [
    ["Forward", ["forward"]],
    ["Backward", ["recompute", "backward"]],
    ["Update", ["update"]],
  ];
  const pass = choice(passes, (chosen) => {
    phases = chosen;
    rebuild();
  });
  const explanation = "Kernels and transfers, folded by module. Click a module to unfold it.";
  setChildren(section, heading("Graph", explanation, pass), canvas);
  rebuild();
}
