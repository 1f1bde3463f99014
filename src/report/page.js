// Everything that comes from the run is set as text, never as HTML.
const { figures, model, backend, accuracies, summary } = JSON.parse(document.getElementById("run").textContent);
const main = document.querySelector("main");
const dark = matchMedia("(prefers-color-scheme: dark)");
const SECTIONS = ["Sweep", "Accuracy", "Activity", "Learning", "Inputs"];
// The colours of Okabe and Ito, which colour-blind readers can tell apart.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8c8c8c", "#B8A400"];

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function list(rows) {
  const terms = add(main, "dl");
  for (const [term, meaning] of rows) {
    add(terms, "dt", term);
    add(terms, "dd", meaning);
  }
}

function styled(figure, isDark) {
  const [paper, ink] = isDark ? ["#14171c", "#e6e9ee"] : ["#ffffff", "#1b1f24"];
  const axis = {
    showline: true, linecolor: ink, ticks: "outside", tickcolor: ink, showgrid: false, zeroline: false,
    zerolinecolor: "#8888", automargin: true, hoverformat: ".6~r", exponentformat: "power", minexponent: 5, title: { standoff: 8 },
  };
  const layout = {
    paper_bgcolor: paper, plot_bgcolor: paper, font: { color: ink, family: "Arial, sans-serif", size: 13 },
    colorway: isDark ? ["#56B4E9", ...COLOURS.slice(1, 5), "#3d8fd1", ...COLOURS.slice(6)] : COLOURS,
    margin: { l: 56, r: 12, t: 24, b: 44 }, xaxis: axis, yaxis: axis, hovermode: "closest",
  };
  const data = { scatter: [{ line: { width: 1.4 }, marker: { size: 5 } }] };
  return structuredClone({ data: figure.traces, layout: { ...figure.layout, template: { layout, data } } });
}

function draw(plot, figure) {
  const { data, layout } = styled(figure, dark.matches);
  const config = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["toImage", "lasso2d", "select2d"] };
  return Plotly.newPlot(plot, data, layout, config);
}

// A saved figure keeps the zoom, and is always on white.
function save(plot, figure, format) {
  const copy = styled(figure, false);
  for (const name of ["xaxis", "yaxis"]) {
    const { range, autorange } = plot.layout[name];
    if (!autorange) Object.assign(copy.layout[name], { range, autorange });
  }
  const filename = figure.title.replace(/[^\p{L}\p{N}]+/gu, "_");
  return Plotly.downloadImage(copy, { format, filename, width: 640, height: 400, scale: format === "png" ? 3 : 1 });
}

add(main, "h1", "Spikelet report");
list([
  ["Engine", backend],
  ["Trials", `${summary.trials}, with steps of ${summary.dt} ms, in ${summary.loop_seconds.toPrecision(3)} s`],
  ["Rates", Object.entries(summary.rates_hz).map(([name, rate]) => `${name} ${rate.toFixed(2)} Hz`).join(", ")],
  ...accuracies.map(([phase, share]) => ["Accuracy", `${phase} ${(100 * share).toFixed(2)}%`]),
]);

add(main, "h2", "Diagnosis");
if (summary.diagnosis.length === 0) add(main, "p", "Nothing looks wrong.");
for (const { message, advice, expected } of summary.diagnosis) {
  const text = `${message[0].toUpperCase()}${message.slice(1)}${expected ? ", as the model expects" : `. ${advice}`}.`;
  const paragraph = add(main, "p", "", expected ? "finding expected" : "finding");
  text.split("`").forEach((part, index) => add(paragraph, index % 2 ? "code" : "span", part));
}

const plots = [];
for (const section of SECTIONS.filter((section) => figures.some((figure) => figure.section === section))) {
  add(main, "h2", section);
  const grid = add(main, "div", "", "figures");
  for (const figure of figures.filter((figure) => figure.section === section)) {
    const frame = add(grid, "figure");
    const caption = add(frame, "figcaption");
    add(caption, "span", figure.title);
    if (figure.traces.length > 0) {
      const plot = add(frame, "div", "", "plot");
      plots.push([plot, figure]);
      for (const format of ["svg", "png"]) {
        add(caption, "button", format.toUpperCase()).onclick = () => save(plot, figure, format);
      }
    }
    add(frame, "p", figure.notes.join(" "));
  }
}
if (!Object.values(summary.axes).some(([first, , third]) => first === "spike" || third === "time")) {
  add(main, "p", "For rasters and potentials, list spikes and state under [record].");
}

add(main, "h2", "To reproduce it");
list([["Seed", summary.seed], ["Digest", summary.digest], ["Spikelet", summary.spikelet_version]]);
if (model) add(main, "pre", model);

// One at a time, so that the page answers while it draws.
async function drawAll() {
  delete document.body.dataset.drawn;
  for (const [plot, figure] of plots) {
    await draw(plot, figure);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = plots.length;
}
dark.onchange = drawAll;
drawAll();
