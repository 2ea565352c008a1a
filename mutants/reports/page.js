"use strict";
// The view and the filters live in the address's fragment, so links and the back button work.
// Text from the report enters the page only as text nodes; the page's policy forbids innerHTML.

const byId = (id) => document.getElementById(id);
const { verdicts, files, tests, mutants } = JSON.parse(byId("data").textContent);
const FILTERS = ["verdict", "operator", "kernel", "test", "text"];
const VIEWS = { mutants: drawMutants, source: drawSource, matrix: drawMatrix, tests: null, run: null };
const CELLS = { c: ["●", "caught"], p: ["○", "passed"], r: ["–", "reached but not met"], ".": ["", "not reached"] };
const PAGE = 100;
let state;

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child));
  return node;
}

const number = (n) => n.toLocaleString("en");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const verdictOf = (mutant) => verdicts[mutant.verdict];
const isMissed = (mutant) => ["survived", "not reached"].includes(verdictOf(mutant).name);
const worstFirst = (list) => [...list].sort((a, b) => a.verdict - b.verdict || a.rank - b.rank);
const placeOf = (mutant) => `${files[mutant.file].name}:${mutant.line}`;
const folderOf = (name) => name.slice(0, name.lastIndexOf("/") + 1);
const sign = (verdict) => el("span", { class: `sign ${verdict.tone}`, "aria-hidden": "true" }, verdict.sign);
const nothing = () => el("p", { class: "panel quiet" }, mutants.length ? "No mutant matches the filters." : "There are no mutants.");

function grouped(list, key) {
  const groups = new Map();
  for (const item of list) (groups.get(item[key]) ?? groups.set(item[key], []).get(item[key])).push(item);
  return groups;
}

/** An address that keeps the filters. */
function link(changes) {
  const kept = Object.fromEntries(["view", ...FILTERS].map((key) => [key, state[key]]));
  return "#" + new URLSearchParams(Object.entries({ ...kept, ...changes }).filter(([, value]) => value !== ""));
}

function matches(mutant) {
  mutant.words ??= [mutant.id, placeOf(mutant), mutant.function, mutant.operator, mutant.description, mutant.reason]
    .concat(mutant.diff.map((row) => row.slice(2).join("")))
    .join("\n")
    .toLowerCase();
  return (
    (!state.verdict || (state.verdict === "missed" ? isMissed(mutant) : verdictOf(mutant).name === state.verdict)) &&
    (!state.operator || mutant.operator === state.operator) &&
    (!state.kernel || mutant.kernels.includes(state.kernel)) &&
    (!state.test || mutant.cells[state.test] !== ".") &&
    mutant.words.includes(state.text.trim().toLowerCase())
  );
}

// One mutant

function card(mutant, open) {
  const verdict = verdictOf(mutant);
  const summary = el("summary", {},
    el("span", { class: "verdict" }, sign(verdict), verdict.name),
    el("span", { class: "what" }, el("span", { class: "badge" }, mutant.operator), " ", mutant.description, mutant.instances && ` in ${mutant.instances}`),
    state.test && el("span", { class: "quiet" }, `this test: ${CELLS[mutant.cells[state.test]][1]}`),
    el("code", { class: "quiet" }, `${placeOf(mutant)} · ${mutant.id}`));
  const node = el("details", { class: `card ${verdict.tone}`, "data-id": mutant.id }, summary);
  const fill = () => node.children.length === 1 && node.append(details(mutant));
  node.addEventListener("toggle", fill);
  node.open = open;
  if (open) fill();
  return node;
}

function withCode(words) {
  return words.split("`").map((part, number) => number % 2 ? el("code", {}, part) : part);
}

function details(mutant) {
  const diff = mutant.diff.map(([mark, line, before, changed, after]) =>
    el("div", { class: { "-": "removed", "+": "added", " ": "kept" }[mark] },
      el("span", { class: "gutter" }, `${line} ${mark}`),
      el("code", {}, before, changed && el("mark", {}, changed), after)));
  const fact = (name, ...content) => [el("dt", {}, name), el("dd", {}, ...content)];
  const met = (cell, name) => {
    const names = tests.filter((_, at) => mutant.cells[at] === cell).map((test) => el("code", { class: "test" }, test));
    if (names.length < 5) return names.length ? fact(name, names) : [];
    return fact(name, el("details", {}, el("summary", {}, count(names.length, "test")), names));
  };
  const kernels = mutant.kernels.filter((kernel) => kernel !== mutant.function).length ? mutant.kernels : [];
  return el("div", { class: "body" },
    diff.length && el("div", { class: "diff" }, diff, mutant.more && el("p", { class: "quiet" }, `and ${count(mutant.more, "more line")}`)),
    el("dl", {},
      fact("Where",
        el("a", { href: link({ view: "source", file: mutant.file, line: mutant.line }) }, placeOf(mutant)),
        mutant.function && ` in ${mutant.function}`,
        kernels.length && `, part of ${kernels.join(", ")}`),
      mutant.reason && fact("Reason", mutant.reason),
      mutant.effect && fact("Effect", mutant.effect),
      mutant.saw && fact("Values", withCode(mutant.saw)),
      mutant.cure && fact("To do", withCode(mutant.cure)),
      !mutant.scored && fact("Score", "not scored, since its operator is newer"),
      mutant.known && fact("Baseline", "a known gap"),
      mutant.killer && fact("First failure", el("code", {}, mutant.killer)),
      met("c", "Caught by"), met("p", "Passed"), met("r", "Not met by"),
      mutant.replay && fact("Replay", replay(mutant.replay))));
}

function replay(command) {
  const code = el("code", {}, command);
  const button = el("button", { type: "button", "aria-live": "polite", click: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }
  return el("span", { class: "replay" }, code, button);
}

/** Makes `button` show and hide what `build` returns, after `row`. */
function expander(button, row, build) {
  let shown = null;
  button.setAttribute("aria-expanded", "false");
  return () => {
    shown = shown ? shown.remove() : row.insertAdjacentElement("afterend", build());
    button.setAttribute("aria-expanded", String(Boolean(shown)));
  };
}

// The views

function drawMutants(shown) {
  const groups = [...grouped(worstFirst(shown), "verdict")].map(([at, list]) => {
    const verdict = verdicts[at];
    const open = isMissed(list[0]) || shown.length <= 3;
    const cards = el("div", { class: "cards" });
    const more = el("button", { type: "button", class: "more", click: () => extend(PAGE).firstChild.focus() });
    function extend(size) {
      const from = cards.children.length;
      cards.append(...list.slice(from, from + size).map((mutant) => card(mutant, open)));
      const left = list.length - cards.children.length;
      more.hidden = !left;
      more.textContent = `Show ${number(Math.min(left, PAGE))} more of ${number(left)}`;
      return cards.children[from];
    }
    extend(open || list.length === shown.length ? PAGE : 10);
    const title = el("h2", {}, `${number(list.length)} ${verdict.name} `, el("span", { class: "quiet" }, verdict.meaning));
    return el("div", { class: "group" }, title, cards, more);
  });
  byId("view-mutants").replaceChildren(...(groups.length ? groups : [nothing()]));
}

function drawSource(shown) {
  if (!files.length) return byId("view-source").replaceChildren(nothing());
  const byFile = grouped(shown, "file");
  const current = files[state.file] ? Number(state.file) : (worstFirst(shown)[0]?.file ?? 0);
  const list = files.flatMap((file, at) => {
    const own = byFile.get(at) ?? [];
    const missed = own.filter(isMissed).length;
    const folder = folderOf(file.name);
    const title = `${file.name}: ${count(own.length, "mutant")}, ${number(missed)} let through`;
    return [
      (!at || folder !== folderOf(files[at - 1].name)) && el("small", {}, folder),
      el("a", { id: `file-${at}`, href: link({ file: at }), title, "aria-label": title, "aria-current": String(at === current) },
        el("code", {}, file.name.slice(folder.length)),
        missed && el("span", { class: "badge bad" }, `✕ ${number(missed)}`),
        el("span", { class: "quiet" }, number(own.length))),
    ];
  });
  const byLine = grouped(worstFirst(byFile.get(current) ?? []), "line");
  const lines = files[current].lines.map((pieces, at) => sourceLine(pieces, at + 1, byLine.get(at + 1)));
  const scrolled = byId("files")?.scrollTop ?? 0;
  byId("view-source").replaceChildren(
    el("nav", { id: "files", "aria-label": "Files" }, list),
    el("div", { class: "listing" }, el("h2", {}, el("code", {}, files[current].name)), lines));
  byId("files").scrollTop = scrolled;
  const marker = lines[state.line - 1]?.querySelector("button");
  marker?.click();
  marker?.focus({ preventScroll: true });
  lines[state.line - 1]?.scrollIntoView({ block: "center" });
}

function sourceLine(pieces, line, own) {
  const code = el("code", {}, pieces.map(([kind, text]) => (kind ? el("span", { class: kind }, text) : text)));
  const gutter = el("span", { class: "gutter" }, String(line));
  if (!own) return el("div", { class: "line", "data-line": line }, gutter, el("span", {}), code);
  const worst = verdictOf(own[0]);
  const tally = [...grouped(own, "verdict")].map(([at, list]) => `${list.length} ${verdicts[at].name}`).join(", ");
  const marker = el("button", { type: "button", title: tally, "aria-label": `Line ${line}: ${tally}` }, sign(worst), String(own.length));
  const missed = own.filter(isMissed);
  const hint = missed.length && `${worst.name}: ${own[0].description}${missed.length > 1 ? `, and ${missed.length - 1} more` : ""}`;
  const row = el("div", { class: `line marked ${worst.tone}`, "data-line": line }, gutter, marker, code, hint && el("span", { class: "hint" }, hint));
  const toggle = expander(marker, row, () =>
    el("div", { class: "cards inset" }, own.map((mutant) => card(mutant, isMissed(mutant) || own.length === 1))));
  // A drag that selects code ends in a click too.
  row.addEventListener("click", (event) => (marker.contains(event.target) || getSelection().isCollapsed) && toggle());
  return row;
}

function drawMatrix(shown) {
  const pages = Math.ceil(shown.length / PAGE);
  const page = Math.max(0, Math.min(parseInt(state.page) || 0, pages - 1));
  const rows = shown.slice(page * PAGE, (page + 1) * PAGE);
  const columns = [...tests.keys()].filter((at) => rows.some((mutant) => mutant.cells[at] !== "."));
  byId("rows").textContent = rows.length
    ? `Mutants ${number(page * PAGE + 1)}–${number(page * PAGE + rows.length)} of ${number(shown.length)}, reached by ${columns.length} of ${count(tests.length, "test")}`
    : "";
  for (const [id, to] of [["previous", page - 1], ["next", page + 1]]) {
    byId(id).disabled = to < 0 || to >= pages;
    byId(id).onclick = () => go({ page: to });
  }
  const head = el("tr", {}, el("th", { scope: "col" }, "Mutant"),
    columns.map((at) => el("th", { scope: "col", title: tests[at] }, el("code", {}, tests[at]))), el("td", { class: "rest" }));
  const body = rows.map((mutant) => {
    const verdict = verdictOf(mutant);
    const title = `${placeOf(mutant)} ${mutant.operator}: ${mutant.description} (${verdict.name})`;
    const button = el("button", { type: "button", title, "aria-label": title }, sign(verdict),
      el("code", { class: "quiet" }, placeOf(mutant).split("/").pop()), el("span", {}, mutant.description));
    const cells = columns.map((at) => {
      const [glyph, meaning] = CELLS[mutant.cells[at]];
      return el("td", { class: glyph ? `cell-${mutant.cells[at]}` : "", title: `${tests[at]}: ${meaning}`, "aria-label": meaning }, glyph);
    });
    const row = el("tr", { class: verdict.tone, "data-id": mutant.id }, el("th", { scope: "row" }, button), cells, el("td", { class: "rest" }));
    button.addEventListener("click", expander(button, row, () =>
      el("tr", {}, el("td", { class: "opened", colspan: columns.length + 2 }, el("div", { class: "cards inset" }, card(mutant, true))))));
    return row;
  });
  byId("grid").replaceChildren(rows.length ? el("table", {}, el("thead", {}, head), el("tbody", {}, body)) : nothing());
  byId("grid").scrollTop = 0;
}

// Wiring

function draw() {
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!Object.hasOwn(VIEWS, state.view)) state.view = "mutants";
  for (const key of FILTERS) {
    if (byId(key).value !== (state[key] ?? "")) byId(key).value = state[key] ?? "";
    if (byId(key).selectedIndex === -1) byId(key).value = "";
    state[key] = byId(key).value;
    byId(key).classList.toggle("set", Boolean(state[key]));
  }
  for (const tab of document.querySelectorAll("[data-view]")) {
    tab.href = link({ view: tab.dataset.view });
    tab.setAttribute("aria-current", String(tab.dataset.view === state.view));
    byId(`view-${tab.dataset.view}`).hidden = tab.dataset.view !== state.view;
  }
  const shown = mutants.filter(matches);
  byId("filters").hidden = !VIEWS[state.view];
  byId("reset").disabled = FILTERS.every((key) => !state[key]);
  byId("shown").textContent = `${number(shown.length)} of ${number(mutants.length)}`;
  const focused = document.activeElement.id;
  scrollTo(0, Math.min(scrollY, document.querySelector("header").offsetHeight));
  VIEWS[state.view]?.(shown);
  if (focused.startsWith("file-") && !state.line) byId(focused).focus({ preventScroll: true });
}

function go(changes) {
  history.replaceState(null, "", link({ file: state.file ?? "", ...changes }));
  draw();
}

const offer = (id, names) => byId(id).append(...[...new Set(names)].map((name) => el("option", { value: name }, name)));
offer("verdict", worstFirst(mutants).map((mutant) => verdictOf(mutant).name));
offer("operator", mutants.map((mutant) => mutant.operator).sort());
offer("kernel", mutants.flatMap((mutant) => mutant.kernels).sort());
byId("test").append(...tests.map((name, at) => el("option", { value: at }, name)));
for (const key of FILTERS) byId(key).addEventListener("input", () => go({ [key]: byId(key).value }));
byId("reset").addEventListener("click", () => go(Object.fromEntries(FILTERS.map((key) => [key, ""]))));
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.style.colorScheme ? root.style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.style.colorScheme = dark ? "light" : "dark";
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || byId("filters").hidden) return;
  event.preventDefault();
  byId("text").focus();
});
for (const part of document.querySelectorAll("[data-share]")) part.style.flexGrow = part.dataset.share;
addEventListener("hashchange", draw);
draw();
