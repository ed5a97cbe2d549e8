const element = (id) => document.getElementById(id);
const { frames, colors } = JSON.parse(element("frames").textContent);
const rows = element("moving-rows").querySelectorAll("use");
let shown = 0;
let timer = null;

function show(number) {
  shown = (number + frames.length) % frames.length;
  const frame = frames[shown];
  for (const layer of element("animation").querySelectorAll("[id^=at-], [id^=cells-]")) {
    layer.style.display = layer.id.endsWith(`-${shown}`) ? "inline" : "none";
  }
  rows.forEach((row, i) => (row.style.fill = colors[parseInt(frame.colors[i], 16)]));
  element("frame").textContent = frame.title;
  const table = element("distances");
  table.replaceChildren();
  for (const [i, texts] of frame.table.entries()) {
    const row = (i ? table : table.createTHead()).appendChild(document.createElement("tr"));
    for (const text of texts) row.appendChild(document.createElement(i ? "td" : "th")).textContent = text;
  }
}

function pause() {
  clearInterval(timer);
  timer = null;
  element("play").textContent = "Play";
}

function advance() {
  show(shown + 1);
  if (shown === frames.length - 1) pause();
}

element("play").onclick = () => {
  if (timer) return pause();
  element("play").textContent = "Pause";
  timer = setInterval(advance, 700);
  advance();
};
element("back").onclick = () => (pause(), show(shown - 1));
element("step").onclick = () => (pause(), show(shown + 1));
show(0);
