// Shows the mode that is chosen in each figure.viewer, and plays it over its period.
"use strict";

for (const viewer of document.querySelectorAll("figure.viewer")) {
  const { width, height, aspect, quantities, units, palette, items, curves, axes } = JSON.parse(viewer.dataset.modes);
  const [choice, quantity] = viewer.querySelectorAll("select");
  const button = viewer.querySelector("button");
  const slider = viewer.querySelector("input");
  const canvas = viewer.querySelector("canvas");
  const pen = canvas.getContext("2d");
  const size = width * height;
  const GAP = -128;
  const PERIOD = 2000; // ms
  let levels, playing = false, dots = [];

  items.forEach((item, i) => choice.add(new Option(item.title, i)));
  quantities.forEach((name, i) => quantity.add(new Option(name, i)));
  quantity.parentElement.hidden = quantities.length < 2;
  [canvas.width, canvas.height] = height > 1 ? [width, height] : [900, 400];
  canvas.style.aspectRatio = 1 / aspect;
  canvas.style.maxWidth = `${30 / aspect}rem`;
  viewer.querySelector(".bar span").style.background =
    `linear-gradient(to right, ${palette.filter((_, i) => i % 14 === 1).map((c) => `rgb(${c})`)})`;

  const draw = () => {
    const parts = levels.length / (size * quantities.length); // a real mode has no second one
    const start = quantity.value * parts * size;
    const angle = (slider.value * Math.PI) / 180;
    const [cos, sin] = [Math.cos(angle), parts > 1 ? Math.sin(angle) : 0];
    const value = (i) => levels[start + i] * cos - levels[start + (parts - 1) * size + i] * sin;
    if (height === 1) {
      pen.clearRect(0, 0, 900, 400);
      pen.beginPath();
      for (let i = 0; i < size; i++) {
        if (levels[start + i] !== GAP) pen.lineTo((900 * i) / Math.max(1, size - 1), 200 - 1.4 * value(i));
      }
      pen.lineWidth = 2;
      pen.stroke();
      return;
    }
    const image = pen.createImageData(width, height);
    for (let i = 0; i < size; i++) {
      const shade = Math.max(0, Math.min(254, Math.round(127 + value(i))));
      image.data.set(levels[start + i] === GAP ? [153, 153, 153] : palette[shade], 4 * i);
      image.data[4 * i + 3] = 255;
    }
    pen.putImageData(image, 0, 0);
  };

  const show = (index) => {
    const { data, reach, title } = items[(choice.value = index)];
    levels = Int8Array.from(atob(data), (letter) => letter.charCodeAt(0));
    const [low, high] = viewer.querySelectorAll(".bar small");
    low.textContent = `−${reach.toPrecision(2)}`;
    high.textContent = `${reach.toPrecision(2)} ${units}`;
    canvas.setAttribute("aria-label", title);
    dots.forEach((dot, i) => dot.classList.toggle("chosen", i === Number(index)));
    draw();
  };

  const play = (on) => {
    const wasPlaying = playing;
    playing = on;
    button.textContent = on ? "Pause" : "Play";
    let last = performance.now(), angle = Number(slider.value);
    const step = (now) => {
      if (!playing) return;
      angle = (angle + (360 * Math.max(0, now - last)) / PERIOD) % 360;
      [last, slider.value] = [now, angle];
      draw();
      requestAnimationFrame(step);
    };
    if (on && !wasPlaying) requestAnimationFrame(step);
  };

  const choose = (index) => {
    show(index);
    play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  };

  // The spectrum, with a logarithmic y. A click chooses the nearest point, as fingers are wide.
  const svg = viewer.querySelector("svg");
  const add = (name, attributes, text = "") => {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
    return element;
  };
  const logs = items.map((item) => Math.log10(item.at[1])).filter(Number.isFinite);
  const top = Math.ceil(Math.max(...logs) + 0.01);
  const bottom = Math.max(Math.floor(Math.min(...logs)), top - 10);
  const last = Math.max(...items.map((item) => item.at[0]));
  const place = ([x, y]) => [62 + (395 * x) / last, 12 + (240 * (top - Math.max(bottom, Math.log10(y)))) / (top - bottom)];
  for (let power = top; power >= bottom; power -= top - bottom > 6 ? 2 : 1) {
    const y = place([0, 10 ** power])[1];
    add("line", { x1: 62, x2: 467, y1: y, y2: y, class: "rule" });
    add("text", { x: 57, y: y + 4, "text-anchor": "end" }, Math.abs(power) < 4 ? 10 ** power : `1e${power}`);
  }
  const decade = 10 ** Math.floor(Math.log10(last / 2));
  const tick = [1, 2, 5, 10].map((n) => n * decade).find((step) => last / step <= 6);
  for (let n = 0; n * tick <= last; n++) {
    add("text", { x: place([n * tick, 1])[0], y: 270, "text-anchor": "middle" }, Number((n * tick).toPrecision(6)));
  }
  add("text", { x: 265, y: 292, "text-anchor": "middle" }, axes[0]);
  add("text", { transform: "translate(14 132) rotate(-90)", "text-anchor": "middle" }, axes[1]);
  for (const curve of curves) add("polyline", { points: curve.map(place).join(" ") });
  const spots = items.map((item) => place(item.at));
  dots = spots.map(([cx, cy]) => add("circle", { cx, cy, r: items.length > 40 ? 2.5 : 4.5 }));
  svg.addEventListener("click", ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
    const distances = spots.map(([cx, cy]) => Math.hypot(cx - x, cy - y));
    choose(distances.indexOf(Math.min(...distances)));
  });

  choice.addEventListener("change", () => choose(choice.value));
  quantity.addEventListener("change", draw);
  button.addEventListener("click", () => play(!playing));
  slider.addEventListener("input", () => (play(false), draw()));
  show(viewer.dataset.first);
}
