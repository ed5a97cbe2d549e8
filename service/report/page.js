const config = { responsive: true, displayModeBar: false };
const element = (id) => document.getElementById(id);

for (const chart of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
  Plotly.newPlot(chart, data, { height: 300, ...layout }, config);
}

if (element("frames")) {
  const { figure, frames } = JSON.parse(element("frames").textContent);
  const [cells, rows, centers] = figure.data;
  let shown = 0;
  let timer = null;

  const show = (number) => {
    shown = (number + frames.length) % frames.length;
    const frame = frames[shown];
    const data = [
      { ...cells, z: { ...frame.cells } },
      { ...rows, marker: { ...rows.marker, color: frame.colors } },
      { ...centers, ...frame.centers },
    ];
    Plotly.react("animation", data, figure.layout, config);
    element("frame").textContent = frame.title;
    element("distances").replaceChildren();
    for (const [i, texts] of (frame.table ?? []).entries()) {
      const row = element("distances").insertRow();
      for (const text of texts) row.appendChild(document.createElement(i ? "td" : "th")).textContent = text;
    }
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    element("play").textContent = "Play";
  };
  const advance = () => {
    show(shown + 1);
    if (shown === frames.length - 1) pause();
  };

  element("play").onclick = () => {
    if (timer) return pause();
    element("play").textContent = "Pause";
    timer = setInterval(advance, 700);
    advance();
  };
  element("back").onclick = () => (pause(), show(shown - 1));
  element("step").onclick = () => (pause(), show(shown + 1));
  show(0);
}
