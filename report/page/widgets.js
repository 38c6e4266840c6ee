// The parts that the sections share. Names from the plan only ever become text nodes or titles.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** An attribute that is a function listens to the event of its name. */
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function setChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

const paint = (color) => `var(--${color})`;
const swatch = (color) => html("span", { class: "swatch", style: `background:${paint(color)}` });
const faint = (text) => html("span", { class: "faint" }, text);
const tag = (text) => html("span", { class: "tag" }, text);
const nameText = (name) => html("code", { class: "name", title: name }, name);
const sourceText = (source) =>
  html("code", { class: "name faint", title: source }, source.split("/").at(-1));

function bar(share, color) {
  const style = `width:${100 * clamp(share || 0, 0, 1)}%;background:${paint(color)}`;
  return html("span", { class: "bar" }, html("i", { style }));
}

function heading(title, explanation, ...controls) {
  const text = html("div", {}, html("h2", {}, title), html("p", {}, explanation));
  return html("div", { class: "heading" }, text, controls);
}

function checkbox(text, isChecked, onChange) {
  const input = html("input", { type: "checkbox", change: () => onChange(input.checked) });
  input.checked = isChecked;
  return html("label", {}, input, text);
}

/** Buttons of which one is pressed, at first the first. `options` holds [text, value] pairs. */
function choice(options, onChoose) {
  const buttons = options.map(([text, value], i) => {
    const click = () => {
      buttons.forEach((button, j) => button.setAttribute("aria-pressed", i === j));
      onChoose(value);
    };
    return html("button", { "aria-pressed": i === 0, click }, text);
  });
  return html("div", { class: "choice" }, buttons);
}

/** A column is {title, cell(row), isNumber}. Past `limit` rows, a button brings more. */
function table(columns, rows, limit) {
  const style = (column) => (column.isNumber ? { class: "number" } : {});
  const body = html("tbody");
  const more = html("button", { class: "more", click: () => show(500) });
  function show(count) {
    for (const row of rows.slice(body.rows.length, body.rows.length + count))
      body.append(html("tr", {}, columns.map((c) => html("td", style(c), c.cell(row)))));
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${formatWhole(rows.length - body.rows.length)} left)`;
  }
  show(limit);
  const head = html("thead", {}, html("tr", {}, columns.map((c) => html("th", style(c), c.title))));
  return html("div", { class: "table" }, html("table", {}, head, body), more);
}

/** Calls `draw` with the element's width, now and whenever that changes. */
function drawToWidth(element, draw) {
  let drawn;
  const update = () => {
    if (element.clientWidth !== drawn) draw(Math.max((drawn = element.clientWidth), 240));
  };
  update();
  window.addEventListener("resize", update);
}

const pointerX = (event) => event.clientX - event.currentTarget.getBoundingClientRect().left;

const tooltip = {
  element: document.getElementById("tooltip"),
  show(event, ...lines) {
    setChildren(this.element, lines.flat().filter(Boolean).map((line) => html("div", {}, line)));
    this.element.hidden = false;
    const { offsetWidth: width, offsetHeight: height } = this.element;
    const beside = (at, size, room) =>
      `${Math.max(at + size + 28 < room ? at + 14 : at - size - 14, 0)}px`;
    this.element.style.left = beside(event.clientX, width, window.innerWidth);
    this.element.style.top = beside(event.clientY, height, window.innerHeight);
  },
  hide() {
    this.element.hidden = true;
  },
};
