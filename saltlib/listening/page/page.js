// The stages are welcome, headphones (or failed), practice, rating and done. test.js defines TEST.
// Past the last item of headphones or rating, the page offers the skipped items again.
"use strict";

const RESPONSE_FORMAT = 2;
const SKIPPED = "skipped";
const MIN_ATTEMPTS_TO_CONTINUE = 2;
const MAX_ATTEMPTS = 3;
const MIN_PLAYED_FRACTION = 0.95;
const DURATION_TOLERANCE_SECONDS = 0.05;
const STALL_TIMEOUT_MS = 8000;
const getElement = (id) => document.getElementById(id);
const player = getElement("player");

let state = loadState() ?? createState();
let hasPlayed = false; // the current item has been played to its end
let hasAudioError = false; // it failed to load, stalled or is truncated
let stallTimer;

const overrides = typeof WORDS === "undefined" ? {} : WORDS; // undefined if words.js has a syntax error
const getMessages = () => ({ ...MESSAGES[state.language], ...overrides[state.language] });
const getSkippedItems = () => state.queue.filter((item) => state.answers[item] === SKIPPED);
const getCurrentItem = () => state.queue[state.position];
const getSelectedAnswer = () => Number(document.querySelector("#choices :checked")?.value);

// The field names are the format in localStorage, which outlives an update of the page.
function createState() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(5))];
  return {
    listener: `L${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`,
    language: navigator.language.startsWith("ko") ? "ko" : "en",
    stage: "welcome",
    queue: [],
    position: 0,
    furthest: 0, // the largest position reached in this stage
    tries: 0, // attempts at the headphone check
    answered: "", // ISO time of the latest answer
    answers: {},
  };
}

function loadState() {
  try {
    const stored = JSON.parse(localStorage.getItem(TEST.id));
    return stored && { ...createState(), ...stored };
  } catch {
    return null;
  }
}

function saveState() {
  try {
    localStorage.setItem(TEST.id, JSON.stringify(state));
  } catch {
    getElement("storage-error").hidden = false;
  }
}

function shuffleItems(items) {
  const keyed = items.map((item) => [Math.random(), item]);
  return keyed.sort(([a], [b]) => a - b).map(([, item]) => item);
}

function enterStage(stage) {
  const queues = {
    headphones: shuffleItems(Object.keys(TEST.headphones)),
    practice: Object.keys(TEST.practice),
    rating: shuffleItems(TEST.trials),
  };
  Object.assign(state, { stage, queue: queues[stage] ?? [], position: 0, furthest: 0 });
  saveState();
  renderPage();
}

// Called whenever the selection changes, so the stored answer is always the one on screen.
function recordAnswer(answer) {
  const item = getCurrentItem();
  if (state.stage === "practice" || (answer === SKIPPED && item in state.answers)) return;
  state.answers[item] = answer;
  state.answered = new Date().toISOString();
  saveState();
}

function submitAnswer(answer) {
  const expectedBeeps = TEST.practice[getCurrentItem()];
  if (expectedBeeps && ![expectedBeeps, SKIPPED].includes(answer)) {
    getElement("status").textContent = getMessages().wrongBeeps;
    return;
  }
  recordAnswer(answer);
  moveToPosition(state.position + 1);
}

function moveToPosition(position) {
  const isForward = position > state.position;
  if (state.stage === "done") state.stage = "rating";
  state.furthest = Math.max(state.furthest, state.position, position);
  state.position = position;
  if (!getCurrentItem() && !isRetryNeeded()) return finishStage();
  saveState();
  renderPage();
  if (isForward && getCurrentItem() && !hasPlayed) playAudio();
}

function retrySkippedItems() {
  const skippedItems = getSkippedItems();
  state.queue = [...state.queue.filter((item) => !skippedItems.includes(item)), ...skippedItems];
  state.position = state.furthest = state.queue.length - skippedItems.length;
  moveToPosition(state.position);
}

// A skipped trial is neither correct nor an error.
function scoreHeadphoneCheck() {
  const correctCount = state.queue.filter((item) => state.answers[item] === TEST.headphones[item]).length;
  const errorCount = state.queue.length - correctCount - getSkippedItems().length;
  if (errorCount > TEST.maxHeadphoneErrors) return "failed";
  return correctCount >= TEST.minHeadphoneCorrect ? "passed" : "inconclusive";
}

function isRetryNeeded() {
  return state.stage === "headphones" ? scoreHeadphoneCheck() === "inconclusive" : getSkippedItems().length > 0;
}

function finishStage() {
  if (state.stage === "practice") return enterStage("rating");
  if (state.stage === "rating") {
    state.stage = "done"; // the queue remains, for going back
    saveState();
    return renderPage();
  }
  state.tries += 1;
  enterStage(scoreHeadphoneCheck() === "failed" ? "failed" : "practice");
}

function startHeadphoneCheck() {
  state.answers = {};
  enterStage("headphones");
}

// An answered item shows its answer. Any other must be played before it can be answered.
function renderPage() {
  const item = getCurrentItem();
  const endSectionId = ["headphones", "rating"].includes(state.stage) ? "skipped" : state.stage;
  const sectionId = item ? "trial" : endSectionId;
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== sectionId;
  const savedAnswer = Number(state.answers[item]);
  hasPlayed = savedAnswer > 0;
  hasAudioError = false;
  player.pause();
  if (item) player.src = `audio/${item}.wav`;
  getElement("continue-anyway").hidden = state.tries < MIN_ATTEMPTS_TO_CONTINUE;
  getElement("retry").hidden = state.tries >= MAX_ATTEMPTS;
  getElement("failure-message").dataset.message = state.tries < MAX_ATTEMPTS ? "failed" : "failedFinal";
  getElement("back").hidden = state.position === 0;
  getElement("resume").hidden = state.position >= state.furthest;
  getElement("download-partial").hidden = state.stage !== "rating";
  getElement("restart").hidden = state.stage === "welcome";
  getElement("answers").value = formatCsv();
  renderMessages(savedAnswer);
  getElement(sectionId).querySelector("button:not([hidden])").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function renderMessages(selection) {
  const messages = getMessages();
  document.documentElement.lang = state.language;
  for (const element of document.querySelectorAll("[data-message]")) {
    element.textContent = messages[element.dataset.message];
  }
  if (!getCurrentItem()) return;
  const isHeadphoneCheck = state.stage === "headphones";
  getElement("heading").textContent = messages[`${state.stage}Title`];
  getElement("count").textContent = `${state.position + 1} / ${state.queue.length}`;
  Object.assign(getElement("progress"), { max: state.queue.length, value: state.position });
  getElement("question").textContent = isHeadphoneCheck ? messages.headphonesQuestion : messages.question;
  getElement("hint").textContent = isHeadphoneCheck ? messages.headphonesHint : messages.hint;
  const labels = isHeadphoneCheck ? messages.intervals : messages.scale;
  const choices = labels.map((text, index) => createChoice(index + 1, text, index + 1 === selection));
  getElement("choices").replaceChildren(...(isHeadphoneCheck ? choices : choices.reverse()));
  updateControls();
}

// The text is never parsed as HTML. Splitting on a capture group puts the links at the odd indices.
function renderConsent() {
  const parts = TEST.consent.trim().split(/(https?:\/\/[!#-&(-;=?-~]*[\w/=]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+)/);
  const createLink = (text) => {
    const href = /^https?:/.test(text) ? text : `mailto:${text}`;
    return Object.assign(document.createElement("a"), { href, textContent: text, target: "_blank" });
  };
  getElement("consent").append(...parts.map((part, index) => (index % 2 ? createLink(part) : part)));
  getElement("consent").hidden = !TEST.consent.trim();
}

function createChoice(value, text, checked) {
  const input = Object.assign(document.createElement("input"), { type: "radio", name: "answer", value, checked });
  const label = document.createElement("label");
  label.append(input, Object.assign(document.createElement("b"), { textContent: value }), text);
  return label;
}

function updateControls() {
  const messages = getMessages();
  getElement("choices").disabled = !hasPlayed;
  getElement("next").disabled = !(hasPlayed && getSelectedAnswer());
  getElement("play").textContent = hasPlayed ? messages.replay : messages.play;
  getElement("skip-clip").hidden = !hasAudioError;
  const prompt = hasPlayed ? messages.choose : messages.listenFirst;
  const playbackStatus = player.paused ? prompt : messages.playing;
  getElement("status").textContent = hasAudioError ? messages.audioError : playbackStatus;
}

function playAudio() {
  if (hasAudioError) player.load();
  hasAudioError = false;
  player.currentTime = 0;
  player.play().catch(updateControls);
  resetStallTimer();
}

// A stalled request raises no error event.
function resetStallTimer() {
  clearTimeout(stallTimer);
  stallTimer = setTimeout(() => player.paused || handleAudioError(), STALL_TIMEOUT_MS);
}

function handleAudioError() {
  hasAudioError = true;
  player.pause();
  updateControls();
}

// Media keys can seek to the end, so the `ended` event does not prove that the audio was played.
function getPlayedSeconds() {
  const { played } = player;
  const spans = Array.from({ length: played.length }, (_, index) => played.end(index) - played.start(index));
  return spans.reduce((sum, span) => sum + span, 0);
}

function formatCsv() {
  const { listener, answers, answered, tries } = state;
  const rows = Object.entries(answers).map((row) => [RESPONSE_FORMAT, TEST.id, listener, ...row, answered, tries]);
  return ["format,test,listener,item,answer,time,headphone_tries", ...rows, ""].join("\n");
}

player.onplay = player.onpause = updateControls;
player.ontimeupdate = resetStallTimer;
player.onerror = handleAudioError;
player.onended = () => {
  const expectedSeconds = TEST.seconds[getCurrentItem()];
  if (player.duration < expectedSeconds - DURATION_TOLERANCE_SECONDS) return handleAudioError();
  hasPlayed ||= getPlayedSeconds() >= MIN_PLAYED_FRACTION * expectedSeconds;
  updateControls();
};
getElement("start").onclick = getElement("retry").onclick = startHeadphoneCheck;
getElement("continue-anyway").onclick = () => enterStage("practice");
getElement("play").onclick = playAudio;
getElement("choices").onchange = () => {
  recordAnswer(getSelectedAnswer());
  updateControls();
};
getElement("next").onclick = () => submitAnswer(getSelectedAnswer());
getElement("skip-clip").onclick = () => submitAnswer(SKIPPED);
getElement("back").onclick = () => moveToPosition(state.position - 1);
getElement("resume").onclick = () => moveToPosition(state.furthest);
getElement("retry-skipped").onclick = retrySkippedItems;
getElement("ignore-skipped").onclick = finishStage;
getElement("language").onclick = () => {
  state.language = state.language === "ko" ? "en" : "ko";
  saveState();
  renderMessages(getSelectedAnswer());
};
getElement("copy").onclick = () => {
  getElement("answers").select();
  // navigator.clipboard is undefined on a page that is served without HTTPS.
  if (document.execCommand("copy")) getElement("copy").textContent = getMessages().copied;
};
getElement("download").onclick = getElement("download-partial").onclick = () => {
  const href = URL.createObjectURL(new Blob([formatCsv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `ratings-${state.listener}.csv` }).click();
};
getElement("restart").onclick = () => {
  if (!confirm(getMessages().confirmRestart)) return;
  state = createState();
  enterStage("welcome");
};

// Shortcuts use `event.code`, the physical key, which a Korean input method does not change.
document.onkeydown = (event) => {
  if (!getCurrentItem() || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.repeat) return event.preventDefault();
  const digit = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1];
  const input = digit && document.querySelector(`#choices [value="${digit}"]`);
  const isAnsweredWithPlayFocused = event.target.id === "play" && getSelectedAnswer();
  if (event.code === "KeyR") {
    playAudio();
  } else if (event.code === "KeyB" && state.position) {
    moveToPosition(state.position - 1);
  } else if (input && hasPlayed) {
    input.click();
    input.focus();
  } else if (event.key === "Enter" && (event.target.tagName !== "BUTTON" || isAnsweredWithPlayFocused)) {
    event.preventDefault();
    getElement("next").click();
  }
};

// A second tab adopts the first tab's state, instead of overwriting it with older answers.
window.onstorage = (event) => {
  if (event.key !== TEST.id) return;
  state = loadState() ?? state;
  renderPage();
};

getElement("script-error").hidden = true;
renderConsent();
saveState();
renderPage();
