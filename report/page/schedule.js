// The estimated course of a step, with a lane for each stream.

const STREAMS = [
  ["compute", "Compute"],
  ["communication", "Communication"],
  ["copy", "Swap in"],
  ["copy_back", "Swap out"],
];
const MOST_ITERATIONS = 8;

const colorOf = (command) =>
  isKernel(command) ? command.phase : command.kind === "offload" ? "offload" : command.name;

/** A timeline has each loop's first iteration. This adds some more, and gaps for the rest. */
function unroll({ runs, loops, seconds }) {
  const all = runs.map((run, index) => ({ ...run, index, command: plan.commands[run.command] }));
  for (const { firstRun, endRun, count, start, period } of loops) {
    const shown = count > MOST_ITERATIONS ? MOST_ITERATIONS / 2 : count;
    const body = all.filter(({ index }) => firstRun <= index && index < endRun);
    for (let i = 1; i < shown; ++i)
      for (const run of body)
        all.push({ ...run, start: run.start + i * period, end: run.end + i * period });
    const rest = { start: start + shown * period, end: start + count * period };
    if (shown < count) all.push({ ...rest, index: firstRun, left: count - shown });
  }
  const gaps = all.filter(({ left }) => left > 0);
  const byStream = groupBy(
    all.sort((a, b) => a.start - b.start),
    (run) => run.command?.stream,
  );
  const lanes = STREAMS.map(([stream, title]) => ({ title, runs: byStream.get(stream) ?? [] }));
  return { seconds, gaps, lanes: lanes.filter((lane, i) => i < 2 || lane.runs.length > 0) };
}

/** Runs with room for it stand alone. The others merge, so the drawing's size is bounded. */
function laneShapes(runs, x, [left, right], top, height) {
  const [bars, labels] = [[], []];
  for (const { command, start, end } of runs) {
    const [from, to] = [Math.max(x(start), left), Math.min(x(end), right)];
    if (to <= from) continue;
    const [color, last, isWide] = [colorOf(command), bars.at(-1), to - from > 5];
    if (!isWide && last?.color === color && from - last.to < 0.25) last.to = to;
    else bars.push({ color, from, to: isWide ? to - 0.75 : to });
    if (to - from > 48) {
      const text = shorten(titleOf(command), Math.floor((to - from - 8) / 6.5));
      labels.push(svg("text", { class: "inverse", x: from + 4, y: top + height / 2 + 4 }, text));
    }
  }
  const outline = ({ from, to }) =>
    `M${from.toFixed(2)} ${top}h${Math.max(to - from, 0.3).toFixed(2)}v${height}H${from.toFixed(2)}Z`;
  const paths = [...groupBy(bars, (one) => one.color)].map(([color, group]) =>
    svg("path", { d: group.map(outline).join(""), fill: paint(color) }),
  );
  return [paths, labels];
}

function scheduleChart(width, { lanes, gaps }, [begin, end], onView) {
  const [left, right, top, height, pitch] = [104, width - 2, 20, 34, 40];
  const bottom = top + lanes.length * pitch - (pitch - height);
  const x = (time) => left + ((right - left) * (time - begin)) / (end - begin);
  const timeAt = (at) => begin + ((clamp(at, left, right) - left) / (right - left)) * (end - begin);

  // Far into the step, ticks count from the first, or all would read alike.
  const step = roundStep(((end - begin) * 90) / (right - left));
  const [firstTick, ticks] = [Math.ceil(begin / step), []];
  for (let i = firstTick; x(i * step) < right - 40; ++i) {
    const isRelative = firstTick > 90 && i > firstTick;
    const text = isRelative ? `+${formatSeconds((i - firstTick) * step)}` : formatSeconds(i * step);
    ticks.push(
      svg("line", { class: "grid", x1: x(i * step), x2: x(i * step), y1: 2, y2: bottom }),
      svg("text", { x: x(i * step) + 4, y: 12 }, i === 0 ? "0" : text),
    );
  }

  const rows = lanes.map(({ title, runs }, i) => {
    const y = top + i * pitch;
    return svg(
      "g",
      { class: "stream" },
      svg("text", { class: "strong", x: 0, y: y + height / 2 + 4 }, title),
      svg("rect", { class: "lane", x: left, y, width: right - left, height }),
      laneShapes(runs, x, [left, right], y, height),
    );
  });
  const omissions = gaps.map((gap) => {
    const [from, to] = [Math.max(x(gap.start), left), Math.min(x(gap.end), right)];
    const middle = { x: (from + to) / 2, y: (top + bottom) / 2 + 4, "text-anchor": "middle" };
    return [
      to > from && svg("rect", { class: "lane", x: from, y: top, width: to - from, height: bottom - top }),
      to - from > 150 && svg("text", middle, `${formatWhole(gap.left)} more iterations`),
    ];
  });

  const selection = svg("rect", { class: "selection", y: top, height: bottom - top, width: 0 });
  let anchor = null;
  const events = {
    pointerdown(event) {
      anchor = clamp(pointerX(event), left, right);
    },
    pointermove(event) {
      const at = clamp(pointerX(event), left, right);
      if (anchor !== null)
        fill(selection, { x: Math.min(anchor, at), width: Math.abs(at - anchor) }, []);
      const y = event.clientY - event.currentTarget.getBoundingClientRect().top;
      const run = lanes[Math.floor((y - top) / pitch)]?.runs.find(
        (one) => x(one.start) - 0.5 <= at && at <= x(one.end) + 0.5,
      );
      if (run && anchor === null) tooltip.show(event, describeCommand(run.command));
      else tooltip.hide();
    },
    pointerup(event) {
      const [from, to] = [anchor ?? pointerX(event), pointerX(event)].sort((a, b) => a - b);
      anchor = null;
      selection.setAttribute("width", 0);
      if (to - from > 4) onView(timeAt(from), timeAt(to));
    },
    pointerleave(event) {
      events.pointerup(event);
      tooltip.hide();
    },
    wheel(event) {
      if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      const shift = (event.deltaX / (right - left)) * (end - begin);
      onView(begin + shift, end + shift);
    },
  };
  const attributes = { width, height: bottom, role: "img", "aria-label": "The schedule" };
  return svg("svg", { ...attributes, ...events }, ticks, rows, omissions, selection);
}

function showSchedule(section) {
  let [step, view, width] = [unroll(plan.usualStep), [0, plan.usualStep.seconds], 0];
  const chart = html("div", { class: "chart" });

  function setView(begin, end) {
    const span = clamp(end - begin, step.seconds * 1e-6, step.seconds);
    const from = clamp(begin, 0, step.seconds - span);
    view = [from, from + span];
    for (const button of moves) button.disabled = span === step.seconds;
    setChildren(chart, scheduleChart(width, step, view, setView));
  }
  const pan = (share) => setView(...view.map((time) => time + share * (view[1] - view[0])));
  const moves = [
    html("button", { click: () => pan(-0.5), title: "Earlier" }, "\u2190"),
    html("button", { click: () => pan(0.5), title: "Later" }, "\u2192"),
    html("button", { click: () => setView(0, Infinity) }, "Whole step"),
  ];
  const branches =
    plan.fullStep.runs.length > plan.usualStep.runs.length &&
    checkbox("With conditional parts", false, (isChecked) => {
      step = unroll(isChecked ? plan.fullStep : plan.usualStep);
      setView(0, Infinity);
    });
  const legend = [...groupBy(plan.commands, colorOf)]
    .sort(([, [a]], [, [b]]) => isKernel(b) - isKernel(a))
    .map(([color]) => html("span", {}, swatch(color), color));
  setChildren(
    section,
    heading(
      "Schedule",
      `One rank's step as the cost model plays it on ${plan.summary.device}. A gap in Compute is a ` +
        "wait. Drag to zoom.",
      branches,
      moves,
    ),
    chart,
    html("div", { class: "legend" }, legend),
  );
  drawToWidth(chart, (newWidth) => {
    width = newWidth;
    setView(...view);
  });
}
