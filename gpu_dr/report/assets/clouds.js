// Draws each canvas.cloud from its data attributes, and turns it by pointer or arrow keys.
"use strict";
for (const canvas of document.querySelectorAll("canvas.cloud")) {
  const { title, points, shades, palette } = JSON.parse(canvas.dataset.cloud);
  const pen = canvas.getContext("2d");
  const side = canvas.width;
  let turn = 0.6;
  let tilt = 0.35;

  // Points lie within the unit ball. Gives the place on the canvas, and the depth.
  const project = ([x, y, z]) => {
    const across = x * Math.cos(turn) - y * Math.sin(turn);
    const away = x * Math.sin(turn) + y * Math.cos(turn);
    const up = z * Math.cos(tilt) + away * Math.sin(tilt);
    const depth = away * Math.cos(tilt) - z * Math.sin(tilt);
    return [side * (0.5 + 0.42 * across), side * (0.52 - 0.42 * up), depth];
  };

  const draw = () => {
    pen.clearRect(0, 0, side, side);
    const placed = points.map((point, i) => [...project(point), palette[shades[i]]]);
    for (const [x, y, , colour] of placed.sort((a, b) => b[2] - a[2])) {
      pen.fillStyle = colour;
      pen.fillRect(x - 2, y - 2, 4, 4);
    }
    pen.fillStyle = pen.strokeStyle = "#1c2430";
    pen.font = `${side / 22}px system-ui, sans-serif`;
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]].forEach((axis, i) => {
      const [x, y] = project(axis);
      pen.beginPath();
      pen.moveTo(...project([0, 0, 0]).slice(0, 2));
      pen.lineTo(x, y);
      pen.stroke();
      pen.fillText(`z${i + 1}`, x + 4, y - 4);
    });
    pen.font = `600 ${side / 19}px system-ui, sans-serif`;
    pen.fillText(title, side / 30, side / 14);
  };

  const rotate = (right, down) => {
    turn += right;
    tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, tilt + down));
    draw();
  };
  let last = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  });
  canvas.addEventListener("lostpointercapture", () => (last = null));
  canvas.addEventListener("pointermove", (event) => {
    if (!last) return;
    rotate((event.clientX - last.clientX) / 100, (event.clientY - last.clientY) / 100);
    last = event;
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    rotate(step[0] / 8, step[1] / 8);
  });
  draw();
}
