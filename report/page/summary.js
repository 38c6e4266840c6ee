// The title and the main figures.

function showSummary(header) {
  const s = plan.summary;
  const axes = s.mesh.map(({ name, size }) => `${name} ${size}`).join(" \u00d7 ");
  const figure = (title, value, note) =>
    html("div", { class: "figure" }, title, html("b", {}, value), note);
  const setup = dotted(
    modules.root.className,
    `${s.target} (${s.architecture})`,
    counted(s.ranks, "rank") + (s.ranks > 1 ? ` (${axes})` : ""),
    `batch of ${formatWhole(s.batchSize)}` +
      (s.microBatches > 1 ? ` in ${s.microBatches} micro-batches` : ""),
    `${counted(s.launches, "launch").replace(/hs$/, "hes")} of ${counted(s.kernels, "kernel")}`,
    `dtc ${s.version}`,
  );
  const figures = [
    figure(
      "Memory per rank",
      formatBytes(s.plannedBytes),
      s.offloadedBytes > 0
        ? `and ${formatBytes(s.offloadedBytes)} offloaded`
        : `and up to ${formatBytes(s.overheadBytes)} of overhead`,
    ),
    figure(
      "Parameters",
      formatCount(s.parameters),
      `${s.trainableParameters === s.parameters ? "all" : formatCount(s.trainableParameters)} trained`,
    ),
    figure(
      "FLOPs per step, all ranks",
      formatCount(s.flops),
      `${s.recomputedFlops > 0 ? formatShare(s.recomputedFlops / s.flops) : "none"} recomputed`,
    ),
    figure(
      "Estimated step time",
      formatSeconds(s.seconds),
      `on ${[s.device, s.network].filter(Boolean).join(" and ")}, not measured`,
    ),
    figure(
      "Sent per rank and step",
      formatBytes(s.bytesSent),
      s.ranks > 1 ? `kernels wait ${formatShare(s.exposedSeconds / s.seconds)} of the step` : "one rank",
    ),
  ];
  document.title = `${plan.name} \u2013 dtc inspect`;
  setChildren(
    header,
    html("h1", {}, plan.name),
    html("p", {}, setup),
    html("div", { class: "figures" }, figures),
  );
}
