// Lays out a directed graph in rows, from the top down.

const GAP = { x: 14, y: 26 };

/** Sets the middles of a row's items as near to their `wish` as their order and widths allow. */
function placeRow(row) {
  row.sort((a, b) => a.wish - b.wish);
  // Items that would overlap join a cluster, which lies at the mean of their wishes.
  const clusters = [];
  for (const item of row) {
    let cluster = { items: [item], width: item.width + GAP.x, left: item.wish - item.width / 2 };
    while (clusters.length > 0 && clusters.at(-1).left + clusters.at(-1).width > cluster.left) {
      const last = clusters.pop();
      const [before, after] = [last.items.length, cluster.items.length];
      cluster = {
        items: last.items.concat(cluster.items),
        width: last.width + cluster.width,
        left: (before * last.left + after * (cluster.left - last.width)) / (before + after),
      };
    }
    clusters.push(cluster);
  }
  for (let { items, left } of clusters)
    for (const item of items) {
      item.x = left + item.width / 2;
      left += item.width + GAP.x;
    }
}

/**
 * `nodes` have a width and a height, and gain the `x` of their middle and the `y` of their top. An
 * edge is [from, to], and its `from` comes earlier in `nodes`. Returns the size, and SVG paths.
 */
function layOut(nodes, edges) {
  for (const node of nodes) Object.assign(node, { row: 0, above: [], lanes: [] });
  const [into, outOf] = [1, 0].map((end) => groupBy(edges, (edge) => edge[end]));
  for (const node of nodes) node.row = largest(into.get(node) ?? [], ([from]) => from.row + 1);
  // What needs nothing stands just above its first use.
  for (const node of nodes)
    if (!into.has(node) && outOf.has(node))
      node.row = outOf.get(node).reduce((row, [, to]) => Math.min(row, to.row - 1), Infinity);

  // A node's edges pass other rows in one lane, which takes room like a node.
  const rows = Array.from({ length: largest(nodes, (node) => node.row + 1) }, () => []);
  for (const node of nodes) rows[node.row].push(node);
  const lastStop = ([from, to]) => from.lanes[to.row - from.row - 2] ?? from;
  for (const [from, to] of edges) {
    for (let row = from.row + from.lanes.length + 1; row < to.row; ++row) {
      from.lanes.push({ row, width: 0, height: 0, above: [from.lanes.at(-1) ?? from] });
      rows[row].push(from.lanes.at(-1));
    }
    to.above.push(lastStop([from, to]));
  }

  let height = 0;
  for (const row of rows) {
    for (const item of row) {
      const boxes = item.above.filter(({ width }) => width > 0);
      const guides = boxes.length > 0 ? boxes : item.above;
      item.wish = guides.length > 0 ? sum(guides, ({ x }) => x) / guides.length : 0;
    }
    // The main path keeps to the middle, and lanes give way.
    placeRow(row);
    const boxes = row.filter(({ width }) => width > 0);
    const drift = boxes.length > 0 ? sum(boxes, ({ x }) => x) / boxes.length : 0;
    const tallest = largest(row, (item) => item.height);
    for (const item of row) {
      Object.assign(item, { x: item.x - drift, top: height, bottom: height + tallest });
      item.y = height + (tallest - item.height) / 2;
    }
    height += tallest + GAP.y;
  }
  const items = rows.flat();
  const left = largest(items, (item) => item.width / 2 - item.x);
  for (const item of items) item.x += left;

  const curve = (from, x, y) =>
    `C${from.x} ${from.bottom + GAP.y / 2} ${x} ${y - GAP.y / 2} ${x} ${y}`;
  const paths = edges.map(([from, to]) => {
    let [stop, path] = [from, `M${from.x} ${from.y + from.height}V${from.bottom}`];
    for (const lane of from.lanes.slice(0, to.row - from.row - 1)) {
      path += `${curve(stop, lane.x, lane.top)}V${lane.bottom}`;
      stop = lane;
    }
    const reach = to.width / 2 - 12;
    const x = to.x + clamp((stop.x - to.x) / 2, -reach, reach);
    return `${path}${curve(stop, x, to.top - 5)}V${to.y - 1}`;
  });
  return { paths, width: largest(items, (item) => item.x + item.width / 2), height: height - GAP.y };
}
