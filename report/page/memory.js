// Memory over the step, and the largest buffers at a chosen moment.

/** For each of `count` columns, the command in it during which most is in use. */
function busiestCommands(count) {
  const commands = usage.total.length;
  return Array.from({ length: count }, (_, column) => {
    let best = Math.floor((column * commands) / count);
    for (let i = best; i < Math.floor(((column + 1) * commands) / count); ++i)
      if (usage.total[i] > usage.total[best]) best = i;
    return best;
  });
}

/** The stretches of one phase, as {phase, first, end}. One shorter than `least` joins the last. */
function phaseStretches(least) {
  const stretches = [];
  for (let first = 0; first < plan.commands.length; first += least) {
    const commands = plan.commands.slice(first, first + least);
    const [phase] = [...groupBy(commands, (c) => c.phase)].reduce((a, b) =>
      b[1].length > a[1].length ? b : a,
    );
    if (stretches.at(-1)?.phase !== phase) stretches.push({ phase, first });
    stretches.at(-1).end = first + commands.length;
  }
  return stretches;
}

function memoryChart(width, chosen, { onHover, onChoose }) {
  const [left, right, top, bottom] = [62, width - 2, 22, 268];
  const count = usage.total.length;
  const arena = plan.summary.plannedBytes;
  const x = (command) => left + ((right - left) * command) / count;
  const y = (bytes) => bottom - ((bottom - top) * bytes) / arena;
  const columns = busiestCommands(Math.min(count, right - left));
  const edge = (column) => x((column * count) / columns.length).toFixed(1);

  // Each band is drawn down to the axis, the highest first, so that no seams show.
  const heights = columns.map(() => 0);
  const bands = [...usage.byKind].map(([kind, bytes]) => {
    const steps = columns.map(
      (command, i) => `V${y((heights[i] += bytes[command])).toFixed(1)}H${edge(i + 1)}`,
    );
    return svg("path", { d: `M${left} ${bottom}${steps.join("")}V${bottom}Z`, fill: paint(kind) });
  });

  const grid = [];
  const step = 2 ** Math.ceil(Math.log2(arena / 6));
  for (let bytes = 0; bytes <= arena; bytes += step)
    grid.push(
      svg("line", { class: "grid", x1: left, x2: right, y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, formatBytes(bytes)),
    );

  const phases = phaseStretches(Math.ceil((3 * count) / width)).map(({ phase, first, end }) => {
    const place = { x: x(first), y: bottom + 6, width: x(end) - x(first), height: 17 };
    const label = { class: "inverse", x: x((first + end) / 2), y: bottom + 18 };
    return [
      svg("rect", { ...place, fill: paint(phase), "fill-opacity": 0.75 }),
      place.width > 64 && svg("text", { ...label, "text-anchor": "middle" }, phase),
    ];
  });

  const line = (at) => svg("line", { class: "cursor", x1: at, x2: at, y1: top - 4, y2: bottom });
  const at = x(chosen + 0.5);
  const isLate = at > (left + right) / 2;
  const hover = fill(line(0), { opacity: 0 }, []);
  const commandAt = (event) => {
    const column = Math.floor(((pointerX(event) - left) / (right - left)) * columns.length);
    return columns[clamp(column, 0, columns.length - 1)];
  };
  const events = {
    pointermove(event) {
      const command = commandAt(event);
      fill(hover, { x1: x(command + 0.5), x2: x(command + 0.5), opacity: 0.4 }, []);
      tooltip.show(event, describeCommand(plan.commands[command]));
      onHover(command);
    },
    pointerleave() {
      hover.setAttribute("opacity", 0);
      tooltip.hide();
      onHover(chosen);
    },
    click: (event) => onChoose(commandAt(event)),
  };
  return svg(
    "svg",
    { width, height: bottom + 24, role: "img", "aria-label": "Memory over the step", ...events },
    grid,
    bands.reverse(),
    phases,
    svg("line", { class: "limit", x1: left, x2: right, y1: top, y2: top }),
    svg(
      "text",
      { x: isLate ? left : right, y: top - 8, "text-anchor": isLate ? "start" : "end" },
      `Arena: ${formatBytes(arena)}`,
    ),
    hover,
    line(at),
    svg(
      "text",
      { class: "strong", x: clamp(at, left, right - 44), y: top - 8, "text-anchor": "middle" },
      `${chosen === usage.peak ? "Peak: " : ""}${formatBytes(usage.total[chosen])}`,
    ),
  );
}

function memoryLegend(moment) {
  const entry = (bytes, attributes, ...label) =>
    html("div", { ...attributes, "data-bytes": bytes }, label, html("span", {}, formatBytes(bytes)));
  const title = moment === usage.peak ? "At the peak" : `At command ${formatWhole(moment)}`;
  return [
    entry(usage.total[moment], { class: "total" }, title),
    [...usage.byKind]
      .reverse()
      .map(([kind, bytes]) => entry(bytes[moment], {}, swatch(kind), KINDS.get(kind))),
  ];
}

function bufferTable(moment, isGrouped) {
  const moduleOf = (value) => value.command?.module ?? "";
  const likeness = (value) =>
    JSON.stringify([value.kind, value.type, withoutNumbers(moduleOf(value)), value.command?.source]);
  const rows = [...groupBy(valuesAt(moment), isGrouped ? likeness : (value) => value).values()]
    .map((values) => ({ ...values[0], values, bytes: sum(values, (value) => value.bytes) }))
    .sort((a, b) => b.bytes - a.bytes);
  const columns = [
    { title: "Kind", cell: (row) => [swatch(row.kind), KINDS.get(row.kind)] },
    {
      title: "Made in",
      cell: (row) =>
        row.command ? nameText(commonName(row.values.map(moduleOf)) || "model") : faint("given"),
    },
    { title: "By", cell: (row) => row.command && shorten(titleOf(row.command), 24) },
    { title: "Source", cell: (row) => row.command && sourceText(row.command.source) },
    {
      title: "Tensor",
      cell: (row) => [
        html("code", {}, row.type),
        row.values.length > 1 && tag(`\u00d7${row.values.length}`),
      ],
    },
    {
      title: "Size",
      isNumber: true,
      cell: (row) => [formatBytes(row.bytes), bar(row.bytes / rows[0].bytes, row.kind)],
    },
  ];
  return table(columns, rows, 8);
}

function showMemory(section) {
  let [chosen, isGrouped, width] = [usage.peak, true, 0];
  const chart = html("div", { class: "chart" });
  const legend = html("div", { class: "legend" });
  const [title, buffers] = [html("h3"), html("div")];
  const toPeak = html("button", { click: () => choose(usage.peak) }, "Back to the peak");
  const onHover = (moment) => setChildren(legend, memoryLegend(moment));

  function choose(moment) {
    chosen = moment;
    const { phase, module } = plan.commands[moment];
    const when = moment === usage.peak ? "the peak" : `command ${formatWhole(moment)}`;
    toPeak.hidden = moment === usage.peak;
    setChildren(title, `The largest buffers at ${when} `, faint(`(${dotted(phase, module)})`));
    setChildren(chart, memoryChart(width, chosen, { onHover, onChoose: choose }));
    setChildren(buffers, bufferTable(chosen, isGrouped));
    onHover(chosen);
  }

  const grouping = checkbox("Group repeated layers", isGrouped, (isChecked) => {
    isGrouped = isChecked;
    choose(chosen);
  });
  const loops = plan.summary.microBatches > 1 ? " One micro-batch stands for all." : "";
  setChildren(
    section,
    heading(
      "Memory over the step",
      `What one rank holds during each command.${loops} Click to list the buffers of a moment.`,
    ),
    html("div", { class: "split" }, chart, legend),
    html("div", { class: "heading" }, title, toPeak, grouping),
    buffers,
  );
  drawToWidth(chart, (newWidth) => {
    width = newWidth;
    choose(chosen);
  });
}
