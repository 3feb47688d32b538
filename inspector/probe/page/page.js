// Keeps the open cell and the address in step. The address decides which cell is open.
"use strict";

const cells = [...document.querySelectorAll("dialog")];

// The state of a history entry that we added on top of the plain page.
const ABOVE_THE_PAGE = "above the page";

function withoutVersion(address) {
  return address.split(",")[0];
}

// The cell at this address. If the page now has another version of the peer, that version's cell.
function cellAt(hash) {
  const address = hash.slice(1);
  const exact = cells.find((cell) => cell.id === address);
  return exact ?? cells.find((cell) => withoutVersion(cell.id) === withoutVersion(address));
}

function openCell() {
  return document.querySelector("dialog[open]");
}

function followAddress() {
  const wanted = cellAt(location.hash);
  if (wanted !== openCell()) {
    openCell()?.close();
    wanted?.showModal();
  }

  const address = location.hash.slice(1);
  const isMissing = address && !wanted && !document.getElementById(address);
  document.getElementById("missing").hidden = !isMissing;
}

function removeAddress() {
  history.replaceState(null, "", location.href.split("#")[0]);
}

// Unfold the cell's family and focus its place in the matrix, so that closing it leads there.
function reveal(cell) {
  const link = document.querySelector(`#matrix a[href="#${CSS.escape(cell.id)}"]`);
  link.closest("tbody").querySelector("input").checked = true;
  link.scrollIntoView({ block: "center" });
  link.focus();
}

function onClick(event) {
  const link = event.target.closest("a[href^='#']");
  const wantsNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!link || wantsNewTab) return;

  if (link.matches(".close")) {
    event.preventDefault();
    openCell().close();
  } else if (cellAt(link.hash)) {
    event.preventDefault();
    // Going from one cell to another adds no entry, so that Back still closes it.
    if (openCell()) history.replaceState(history.state, "", link.href);
    else history.pushState(ABOVE_THE_PAGE, "", link.href);
    followAddress();
  }
}

// Close, Escape or a click outside has closed a cell, and the address must follow.
function onClose(event) {
  const cell = event.target;
  if (cell.open || cell !== cellAt(location.hash)) return;

  if (history.state === ABOVE_THE_PAGE) history.back();
  else removeAddress();
}

// Tab goes round within the open cell. By itself, a browser would leave it after the last link.
function onKeyDown(event) {
  if (event.key !== "Tab" || !openCell()) return;

  const links = [...openCell().querySelectorAll("a")];
  const position = links.indexOf(document.activeElement);
  const next = event.shiftKey ? Math.max(position, 0) - 1 : position + 1;
  links.at(next % links.length).focus();
  event.preventDefault();
}

// Someone who follows a link to a cell gets the plain page beneath it, so that Back closes it.
function onArrival() {
  const cell = cellAt(location.hash);
  if (cell) reveal(cell);

  if (cell && history.state !== ABOVE_THE_PAGE) {
    const url = location.href;
    removeAddress();
    history.pushState(ABOVE_THE_PAGE, "", url);
  }
  followAddress();
}

document.documentElement.classList.add("scripted");
document.addEventListener("click", onClick);
document.addEventListener("close", onClose, { capture: true });
document.addEventListener("keydown", onKeyDown);
window.addEventListener("popstate", followAddress);
window.addEventListener("load", onArrival);
