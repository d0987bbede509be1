// The figure and its bubble. Size, opacity and place belong to this browser, not to config.json.

import { describe } from "./activity.js";
import { $, recall, remember, write } from "./dom.js";

const DEFAULTS = { size: 64, opacity: 100 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = 16;
const DRAG_SLACK = 4;

const mascot = $("#mascot");
const figure = $("#figure");
const look = { ...DEFAULTS, ...recall("appearance") };
const share = (value) => Math.min(Math.max(Number(value) || 0, 0), 1);

export function drawMascot({ mode, alert, supervisor: { show, bubble, display } }) {
  Object.assign(mascot.dataset, { mode, display });
  mascot.hidden = !show;
  $("#reveal").hidden = show;
  $("#bubble").hidden = !bubble || mode !== "alert";
  if (mode === "alert") write($("#bubble span"), describe(alert));
}

export function startMascot() {
  for (const name of Object.keys(DEFAULTS)) {
    $(`#${name}`).oninput = ({ target }) => change({ [name]: target.valueAsNumber });
  }
  $("#go-home").onclick = () => change({ place: null });

  let dragged = false;
  figure.onpointerdown = (down) => {
    const start = mascot.getBoundingClientRect();
    dragged = false;
    figure.setPointerCapture(down.pointerId);
    figure.onpointermove = (move) => {
      const [dx, dy] = [move.clientX - down.clientX, move.clientY - down.clientY];
      dragged ||= Math.hypot(dx, dy) > DRAG_SLACK;
      if (dragged) moveTo(start.x + dx, start.y + dy);
    };
  };
  figure.onpointerup = figure.onpointercancel = () => (figure.onpointermove = null);
  figure.onclick = () => {
    if (!dragged) location.hash = "settings";
  };
  figure.onkeydown = (press) => {
    dragged = false;
    if (!(press.key in ARROWS)) return;
    press.preventDefault();
    const [dx, dy] = ARROWS[press.key];
    const { x, y } = mascot.getBoundingClientRect();
    moveTo(x + dx * KEY_STEP, y + dy * KEY_STEP);
  };
  addEventListener("storage", () => {
    Object.assign(look, recall("appearance"));
    apply();
  });
  keepInSight();
  apply();
}

// The header is scrolled away when the sliders are used, so the figure comes down to them.
function keepInSight() {
  const inSight = new Map();
  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) inSight.set(target.id, isIntersecting);
    const parent = $(inSight.get("size") && !inSight.get("headline") ? "#dock" : "#home");
    if (mascot.parentNode !== parent) parent.append(mascot);
  });
  for (const id of ["#size", "#headline"]) observer.observe($(id));
}

// The place is kept as a share of the window, so the figure stays in sight when that shrinks.
function moveTo(left, top) {
  const { clientWidth, clientHeight } = document.documentElement;
  const [x, y] = [left / (clientWidth - look.size), top / (clientHeight - look.size)];
  change({ place: { x: share(x), y: share(y) } });
}

// Another tab may have stored a change since this one last read them.
function change(changes) {
  remember("appearance", Object.assign(look, recall("appearance"), changes));
  apply();
}

function apply() {
  for (const name of Object.keys(DEFAULTS)) {
    const slider = $(`#${name}`);
    slider.value = look[name];
    look[name] = slider.valueAsNumber; // The slider has brought it into range.
    write(slider.previousElementSibling, slider.value + slider.dataset.unit);
  }
  const [x, y] = [share(look.place?.x), share(look.place?.y)];
  const style = { size: `${look.size}px`, opacity: look.opacity / 100, x, y };
  for (const [name, value] of Object.entries(style))
    mascot.style.setProperty(`--${name}`, value);
  mascot.classList.toggle("afloat", Boolean(look.place));
  mascot.classList.toggle("leftward", Boolean(look.place) && x < 0.5);
  $("#go-home").disabled = !look.place;
}
