// Keeps the parts of a page that are marked data-part up to date, and serves data-confirm and data-copy.
"use strict";

const main = document.querySelector("main");
const drawn = new Map([...document.querySelectorAll("[data-part]")].map((part) => [part.id, part.innerHTML]));
const PAUSE_MS = 300;
let busy = false;
let again = false;

function redraw(page) {
  for (const fresh of page.querySelectorAll("[data-part]")) {
    const part = document.getElementById(fresh.id);
    if (!part || drawn.get(fresh.id) === fresh.innerHTML) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.outerHTML;
    drawn.set(fresh.id, fresh.innerHTML);
    part.replaceChildren(...fresh.childNodes);
    [...part.querySelectorAll("a, button")].find((one) => one.outerHTML === focused)?.focus({ preventScroll: true });
    window.htmx?.process(part);
  }
  if (!("poll" in page.querySelector("main").dataset)) delete main.dataset.poll;
}

async function refresh() {
  again = busy;
  if (busy) return;
  busy = true;
  try {
    const response = await fetch(main.dataset.source ?? location.href);
    if (response.ok && !response.redirected) redraw(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    // The portal is away. The next poll tries again.
  }
  setTimeout(() => {
    busy = false;
    if (again) refresh();
  }, PAUSE_MS);
}

function listen(wait = 1000) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + main.dataset.live);
  socket.onmessage = refresh;
  socket.onopen = () => {
    wait = 1000;
    refresh();
  };
  socket.onclose = () => setTimeout(listen, wait, Math.min(wait * 2, 60000));
}

if (main.dataset.live) listen();
// A worker that goes offline sends nothing, so pages also look for themselves.
setInterval(() => "poll" in main.dataset && !document.hidden && refresh(), 1000 * (main.dataset.poll || 10));

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-confirm], [data-copy]");
  if (!button) return;
  if (button.dataset.confirm) {
    if (!confirm(button.dataset.confirm)) event.preventDefault();
  } else {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  }
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const refusal = document.getElementById("refusal");
  if (refusal && !detail.successful) refusal.textContent = "Not saved: the portal did not take the change. Load the page again.";
});
