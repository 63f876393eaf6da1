// The frame: which view and chat are shown, the list of chats, and the settings.
import { CacheView } from "./cache_view.js";
import { ChatView } from "./chat_view.js";
import { button, byId, element, showNotice } from "./dom.js";
import { get } from "./server.js";
import { allChats, deleteChat, loadChat, loadSettings, newChat, saveSettings } from "./store.js";

const OPEN_CHAT = "khipu.open"; // for this tab
const LONGEST_TITLE = 80;

const chatView = new ChatView(listChats);
const cacheView = new CacheView();
const dialog = /** @type {HTMLDialogElement} */ (byId("settings"));
const form = /** @type {HTMLFormElement} */ (dialog.firstElementChild);

function showView() {
  const shown = location.hash === "#cache" ? "cache" : "chat";
  for (const view of ["chat", "cache"]) {
    byId(view).hidden = view !== shown;
    byId(`to-${view}`).setAttribute("aria-current", view === shown ? "page" : "false");
  }
  cacheView.refresh();
}

/** @param {boolean} isOpen */
function showSidebar(isOpen) {
  byId("menu").setAttribute("aria-expanded", String(isOpen));
}

/** @param {import("./store.js").Chat} chat */
function openChat(chat) {
  sessionStorage.setItem(OPEN_CHAT, chat.id);
  chatView.open(chat);
  listChats();
}

/** @param {string} [id] Without one, the chat is new. */
function goToChat(id) {
  location.hash = "chat";
  showView();
  showSidebar(false);
  if (id !== chatView.chat.id) openChat(loadChat(id ?? "") ?? newChat());
  chatView.focus();
}

function listChats() {
  const items = allChats().map((chat) => {
    const title = chat.messages[0].content.trim().slice(0, LONGEST_TITLE);
    const isOpen = chat.id === chatView.chat.id;
    const remove = () => {
      if (!confirm(`Delete "${title}"?`)) return;
      if (isOpen) openChat(newChat());
      deleteChat(chat);
      listChats();
      byId("new-chat").focus();
    };
    return element(
      "li",
      {},
      button(title, () => goToChat(chat.id), { class: "quiet title", "aria-current": String(isOpen) }),
      button("×", remove, { class: "quiet delete", "aria-label": `Delete ${title}` }),
    );
  });
  byId("chats").replaceChildren(...items);
}

async function applySettings() {
  document.documentElement.dataset.theme = loadSettings().theme;
  try {
    byId("model").textContent = (await get("props")).model_alias;
    showNotice("");
  } catch (error) {
    showNotice(/** @type {Error} */ (error).message);
  }
}

byId("menu").addEventListener("click", () => showSidebar(byId("menu").getAttribute("aria-expanded") === "false"));
document.querySelector("main")?.addEventListener("pointerdown", () => showSidebar(false));
byId("new-chat").addEventListener("click", () => goToChat());
byId("open-settings").addEventListener("click", () => {
  for (const [name, value] of Object.entries(loadSettings())) form[name].value = value;
  dialog.showModal();
});
byId("close-settings").addEventListener("click", () => dialog.close());
form.addEventListener("submit", () => {
  saveSettings(Object.fromEntries(new FormData(form)));
  applySettings();
});
addEventListener("hashchange", showView);
addEventListener("storage", listChats);

showView();
openChat(loadChat(sessionStorage.getItem(OPEN_CHAT) ?? "") ?? newChat());
applySettings();
