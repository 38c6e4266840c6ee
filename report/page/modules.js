// Costs by module, as a table whose rows unfold.

/** Gives the module and all below it their `totals`. `held` has each module's bytes at the peak. */
function addTotals(module, held) {
  const over = (commands, of) => sum(commands, (command) => command.times * of(command));
  const kernels = module.commands.filter(isKernel);
  const collectives = module.commands.filter(({ kind }) => kind === "collective");
  module.totals = {
    parameters: sum(module.parameters, ({ shape }) => product(shape)),
    flops: over(kernels, ({ flops }) => flops),
    seconds: over(kernels, ({ seconds }) => seconds),
    held: sum(held.get(module.path) ?? [], ({ bytes }) => bytes),
    traffic: over(collectives, ({ bytes }) => bytes),
    launches: over(kernels, ({ kind }) => Number(kind !== "copy")),
  };
  for (const child of module.children) {
    addTotals(child, held);
    for (const key in module.totals) module.totals[key] += child.totals[key];
  }
}

/** The modules to show unfolded at first: level by level, as long as at most `most` rows result. */
function firstUnfolded(most) {
  const open = new Set([modules.root]);
  let rows = 1 + modules.root.children.length;
  for (const module of open)
    for (const child of module.children)
      if (child.children.length > 0) {
        const hasTwin = module.children.some((c) => c !== child && c.className === child.className);
        if ((hasTwin && child.className) || rows + child.children.length > most) continue;
        rows += child.children.length;
        open.add(child);
      }
  return open;
}

function showModules(section) {
  addTotals(
    modules.root,
    groupBy(valuesAt(usage.peak), (value) => value.command?.module ?? ""),
  );
  const open = firstUnfolded(40);
  const list = html("div");
  let sortKey = null;

  function rowsOf(module, depth) {
    const children = open.has(module) ? [...module.children] : [];
    if (sortKey) children.sort((a, b) => b.totals[sortKey] - a.totals[sortKey]);
    return [{ module, depth }, ...children.flatMap((child) => rowsOf(child, depth + 1))];
  }
  function nameCell({ module, depth }) {
    const fold = html("button", {
      class: "fold",
      style: `margin-left:${16 * depth}px`,
      "aria-expanded": open.has(module),
      "aria-label": "Fold or unfold",
      click() {
        if (!open.delete(module)) open.add(module);
        update();
      },
    });
    fold.disabled = module.children.length === 0;
    return [fold, nameText(module.name)];
  }
  const figure = (title, key, format, color) => ({
    title,
    isNumber: true,
    cell: ({ module: { totals } }) =>
      totals[key] > 0 && [format(totals[key]), bar(totals[key] / modules.root.totals[key], color)],
  });
  const columns = [
    { title: "Module", cell: nameCell },
    { title: "Class", cell: ({ module }) => faint(shorten(module.className ?? "", 32)) },
    figure("Parameters", "parameters", formatCount, "parameters"),
    figure("FLOPs", "flops", formatCount, "backward"),
    figure("Estimated time", "seconds", formatSeconds, "update"),
    figure("Buffers at the peak", "held", formatBytes, "activations"),
    plan.summary.ranks > 1 && figure("Collectives", "traffic", formatBytes, "gradients"),
    { title: "Launches", isNumber: true, cell: ({ module }) => formatWhole(module.totals.launches) },
  ].filter(Boolean);
  function update() {
    const shown = list.querySelector("tbody")?.rows.length ?? 0;
    setChildren(list, table(columns, rowsOf(modules.root, 0), shown + 200));
  }

  const orders = [
    ["In order", null],
    ["By time", "seconds"],
    ["By memory", "held"],
  ];
  const order = choice(orders, (key) => {
    sortKey = key;
    update();
  });
  const explanation =
    "One rank's share of a step, with all that a module contains. Parameters count all ranks'. " +
    "A fused kernel counts for one of its modules.";
  setChildren(section, heading("Modules", explanation, order), list);
  update();
}
