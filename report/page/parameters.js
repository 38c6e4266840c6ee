// How each parameter and its optimizer state lie on the ranks.

const ranksAlong = (split) => plan.summary.mesh[split.axis].size;

/** "dim 0 over data (4)", or "replicated". */
function describeSharding(state) {
  if (state.owners > 0) return `whole on ${counted(state.owners, "rank")}`;
  const splits = state.splits.map(
    (split) => `dim ${split.dim} over ${plan.summary.mesh[split.axis].name} (${ranksAlong(split)})`,
  );
  return splits.join(", ") || (plan.summary.ranks > 1 ? "replicated" : "whole");
}

/** The tensor as a box with rank 0's part in colour: dimension 0 runs down, the others across. */
function shardPicture(state) {
  const [width, height] = [30, 16];
  const sides = [[[0, 1]], [[0, 1]]];
  const sizes = [...state.shape];
  for (const split of state.splits) {
    const side = split.dim === 0 && sizes.length > 1 ? 0 : 1;
    const outer = sizes[split.dim] / (split.size * split.stride);
    sizes[split.dim] = outer * Math.ceil(split.size / ranksAlong(split)) * split.stride;
    const stripes = sides[side].length > 1 ? 1 : clamp(Math.round(outer), 1, 4);
    sides[side] = sides[side].flatMap(([from, length]) =>
      Array.from({ length: stripes }, (_, i) => [
        from + (i * length) / stripes,
        length / stripes / ranksAlong(split),
      ]),
    );
  }
  const parts = sides[0].flatMap(([y, tall]) =>
    sides[1].map(([x, wide]) =>
      svg("rect", {
        class: "own",
        x: x * width,
        y: y * height,
        width: Math.max(wide * width, 1),
        height: Math.max(tall * height, 1),
      }),
    ),
  );
  return svg("svg", { class: "shard", width, height }, svg("rect", { width, height }), parts);
}

/** Each parameter, with its 16-bit copies and its optimizer's slots. */
function listParameters() {
  const ownerOf = ({ role, name, master }) =>
    role === "copy" ? master : name.split("/").slice(1, -1).join("/");
  const withRole = (role) => plan.states.filter((state) => state.role === role);
  const [copies, slots] = ["copy", "optimizer"].map((role) => groupBy(withRole(role), ownerOf));
  return withRole("parameter").map((state) => ({
    ...state,
    copies: copies.get(state.name) ?? [],
    slots: slots.get(state.name) ?? [],
  }));
}

const slotSharding = ({ slots }) =>
  [...new Set(slots.filter((slot) => slot.shape.length > 0).map(describeSharding))].join("; ");

function parameterTable(parameters, isGrouped) {
  const likeness = (p) =>
    JSON.stringify([
      withoutNumbers(p.name),
      [p.dtype, p.shape, p.splits, p.trainable, p.offloaded, p.aliases.length, slotSharding(p)],
    ]);
  // A state that some ranks own counts as its share on an average rank.
  const bytesOf = (state) => state.bytes * (state.owners / plan.summary.ranks || 1);
  const rows = [...groupBy(parameters, isGrouped ? likeness : (p) => p).values()].map((all) => ({
    ...all[0],
    all,
    weightBytes: sum(all, (p) => p.bytes + sum(p.copies, bytesOf)),
    slotBytes: sum(all, (p) => sum(p.slots, bytesOf)),
  }));
  const most = largest(rows, (row) => Math.max(row.weightBytes, row.slotBytes));
  const size = (bytes, color) => bytes > 0 && [formatBytes(bytes), bar(bytes / most, color)];
  const columns = [
    {
      title: "Parameter",
      cell: (row) => [
        nameText(commonName(row.all.map(({ name }) => name))),
        row.all.length > 1 && tag(`\u00d7${row.all.length}`),
        !row.trainable && tag("frozen"),
        row.aliases.length > 0 && fill(tag("tied"), { title: row.aliases.join(", ") }, []),
        row.offloaded && tag("offloaded"),
      ],
    },
    { title: "Whole", cell: (row) => html("code", {}, `${row.dtype}[${row.shape}]`) },
    { title: "Sharding", cell: (row) => [shardPicture(row), describeSharding(row)] },
    { title: "On a rank", cell: (row) => html("code", {}, `[${row.local}]`) },
    { title: "Size there", isNumber: true, cell: (row) => size(row.weightBytes, "parameters") },
    {
      title: "Optimizer state",
      cell: (row) => [
        slotSharding(row) === describeSharding(row) ? faint("likewise") : slotSharding(row),
        row.slots.some((slot) => slot.offloaded) && tag("offloaded"),
      ],
    },
    { title: "Size there", isNumber: true, cell: (row) => size(row.slotBytes, "optimizer") },
  ];
  return rows.length > 0 ? table(columns, rows, 24) : html("p", {}, "No parameter matches.");
}

function showParameters(section) {
  const parameters = listParameters();
  const list = html("div");
  let isGrouped = true;
  const filter = html("input", { type: "search", placeholder: "Filter by name", input: update });
  function update() {
    const matches = (name) => name.toLowerCase().includes(filter.value.toLowerCase());
    const shown = parameters.filter(({ name, aliases }) => [name, ...aliases].some(matches));
    setChildren(list, parameterTable(shown, isGrouped));
  }
  const grouping = checkbox("Group repeated layers", isGrouped, (isChecked) => {
    isGrouped = isChecked;
    update();
  });
  const explanation = "The coloured part of each box is what the first rank keeps between steps.";
  setChildren(section, heading("Parameters and their sharding", explanation, filter, grouping), list);
  update();
}
