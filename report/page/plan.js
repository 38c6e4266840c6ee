// The data that page.cpp wrote, and what several sections derive from it.

const plan = JSON.parse(document.getElementById("data").textContent);

/** From the bottom of the stack to its top. */
const KINDS = new Map([
  ["parameters", "Parameters"],
  ["optimizer", "Optimizer state"],
  ["buffers", "Buffers, constants"],
  ["workspace", "Libraries' workspace"],
  ["batch", "Batch"],
  ["gradients", "Gradients"],
  ["activations", "Activations"],
  ["recomputed", "Recomputed activations"],
  ["backward", "Activations' gradients"],
  ["weights", "Gathered or cast weights"],
  ["update", "Update's temporaries"],
]);

// As in the other reports, totals count a step in which all conditional parts run.
plan.commands.forEach((command, number) => Object.assign(command, { number, times: 1, seconds: 0 }));
for (const { firstRun, endRun, count } of plan.fullStep.loops)
  for (const run of plan.fullStep.runs.slice(firstRun, endRun))
    plan.commands[run.command].times *= count;
for (const run of plan.fullStep.runs) plan.commands[run.command].seconds = run.end - run.start;
for (const value of plan.values) {
  value.command = plan.commands[value.maker];
  if (value.command && value.bytes > (value.command.result?.bytes ?? 0)) value.command.result = value;
}

const isKernel = (command) => !["collective", "offload"].includes(command.kind);
const valuesAt = (moment) => plan.values.filter((v) => v.first <= moment && moment <= v.last);

/** The bytes in use during each command, by kind and in total, and the first command with most. */
const usage = (() => {
  const count = plan.commands.length;
  const byKind = new Map([...KINDS.keys()].map((kind) => [kind, new Float64Array(count + 1)]));
  for (const { kind, bytes, first, last } of plan.values) {
    byKind.get(kind)[first] += bytes;
    byKind.get(kind)[last + 1] -= bytes;
  }
  const total = new Float64Array(count);
  for (const [kind, changes] of byKind) {
    let bytes = plan.resident[kind] ?? 0;
    for (let i = 0; i < count; ++i) total[i] += changes[i] = bytes += changes[i];
    if (largest(changes.subarray(0, count)) === 0) byKind.delete(kind);
  }
  return { byKind, total, peak: total.indexOf(largest(total)) };
})();

/** The modules as a tree, by their dotted paths. Each lists what is its own, not its children's. */
const modules = (() => {
  const byPath = new Map();
  function at(path) {
    if (!byPath.has(path)) {
      const dot = path.lastIndexOf(".");
      const parent = path ? at(path.slice(0, Math.max(dot, 0))) : null;
      const name = path.slice(dot + 1) || "model";
      byPath.set(path, { path, name, parent, children: [], commands: [], parameters: [] });
      parent?.children.push(byPath.get(path));
    }
    return byPath.get(path);
  }
  // In this order, children are listed as the model calls them.
  for (const { path, className } of plan.modules) at(path).className = className;
  for (const command of plan.commands) at(command.module).commands.push(command);
  for (const state of plan.states.filter(({ role }) => role === "parameter"))
    at(state.name.slice(0, Math.max(state.name.lastIndexOf("."), 0))).parameters.push(state);
  return { root: at(""), at };
})();

const titleOf = (command) =>
  ["generated", "collective", "offload", "copy"].includes(command.kind)
    ? command.name
    : command.kind;

/** The lines of a tooltip. */
function describeCommand(command) {
  const names = command.states.map((index) => plan.states[index].name);
  return [
    html("b", {}, dotted(titleOf(command), command.detail)),
    command.module && html("code", {}, command.module),
    dotted(
      command.phase,
      command.flops > 0 && `${formatCount(command.flops)} FLOPs`,
      formatBytes(command.bytes),
      `about ${formatSeconds(command.seconds)}`,
      command.times > 1 && `${command.times} times a step`,
    ),
    names.length > 0 &&
      faint(`Reads ${names.slice(0, 3).join(", ")}${names.length > 3 ? ", \u2026" : ""}`),
    command.source && sourceText(command.source),
  ];
}
