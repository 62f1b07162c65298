// The story's text. CodeMirror draws only the lines in view, so length costs nothing.

import * as cm from "../vendor/editor.js";

/** @type {import("@codemirror/state").StateEffectType<[number, number]>} */
const setFresh = cm.StateEffect.define({
  map: ([from, to], changes) => [changes.mapPos(from, 1), changes.mapPos(to, -1)],
});
const freshMark = cm.Decoration.mark({ class: "fresh" });

/** @param {[number, number]} range */
const marked = ([from, to]) => cm.Decoration.set(from < to ? [freshMark.range(from, to)] : []);

const freshField = cm.StateField.define({
  create: () => cm.Decoration.none,
  update(marks, transaction) {
    const effect = transaction.effects.findLast((each) => each.is(setFresh));
    return effect ? marked(effect.value) : marks.map(transaction.changes);
  },
  provide: (field) => cm.EditorView.decorations.from(field),
});
// Undoing a retry brings back the earlier text with its mark.
const markInHistory = cm.invertedEffects.of(({ effects, startState }) =>
  effects.some((effect) => effect.is(setFresh)) ? [setFresh.of(freshRange(startState))] : [],
);

/** @param {import("@codemirror/state").EditorState} state @returns {[number, number]} */
function freshRange(state) {
  const mark = state.field(freshField).iter();
  return mark.value ? [mark.from, mark.to] : [0, 0];
}

const unrecorded = cm.Transaction.addToHistory.of(false);

/** As one step of its history. @param {import("@codemirror/state").EditorState} state
 * @param {number} from @param {string} text @param {[number, number]} fresh */
const withReply = (state, from, text, fresh) =>
  state.update({
    changes: { from, to: state.doc.length, insert: text.slice(from) },
    effects: setFresh.of([...fresh]),
    selection: { anchor: text.length },
    annotations: cm.isolateHistory.of("full"),
  }).state;

export class Editor {
  #locking = new cm.Compartment();
  #extensions;
  /** The editor's state before a reply, which then becomes one step to undo.
   * @type {import("@codemirror/state").EditorState | null} */
  #before = null;
  #replacedFrom = 0;

  /** @param {(text: string, fresh: [number, number]) => void} onEdit @param {() => void} onSubmit */
  constructor(onEdit, onSubmit) {
    const submit = () => {
      onSubmit();
      return true;
    };
    const keys = [...cm.historyKeymap, ...cm.searchKeymap, ...cm.standardKeymap];
    this.#extensions = [
      cm.history({ minDepth: 500 }),
      markInHistory,
      cm.search({ top: true }),
      cm.keymap.of([
        { key: "Mod-Enter", run: submit },
        ...keys.filter(({ key }) => key !== "Enter"),
      ]),
      cm.placeholder("Write the beginning of a story, and the model goes on from there."),
      cm.EditorView.lineWrapping,
      cm.EditorView.cspNonce.of(document.querySelector("script")?.nonce ?? ""),
      cm.EditorView.contentAttributes.of({
        "aria-label": "The story",
        spellcheck: "true",
        autocapitalize: "sentences",
      }),
      cm.EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged && !this.#before) onEdit(state.doc.toString(), freshRange(state));
      }),
      this.#locking.of([]),
    ];
    this.view = new cm.EditorView({ extensions: this.#extensions });
  }

  get canUndo() {
    return cm.undoDepth(this.view.state) > 0;
  }

  get canRedo() {
    return cm.redoDepth(this.view.state) > 0;
  }

  undo() {
    cm.undo(this.view);
  }

  redo() {
    cm.redo(this.view);
  }

  /** @param {Conversation} conversation */
  load({ text, fresh, replaced }) {
    // What a retry replaced is one Undo away, even after a reload.
    const from = replaced && fresh[1] === text.length ? fresh[0] : text.length;
    const doc = text.slice(0, from) + (from < text.length ? replaced : "");
    const mark = marked(from < text.length ? [from, doc.length] : fresh);
    const extensions = [...this.#extensions, freshField.init(() => mark)];
    const state = cm.EditorState.create({ doc, selection: { anchor: doc.length }, extensions });
    this.view.setState(from < text.length ? withReply(state, from, text, fresh) : state);
    this.view.dispatch({ scrollIntoView: true });
  }

  beginReply() {
    this.#before = this.view.state;
    this.#replacedFrom = this.view.state.doc.length;
    this.view.dispatch({ effects: this.#locking.reconfigure(cm.EditorState.readOnly.of(true)) });
  }

  /** @param {Conversation} conversation */
  showReply({ text, fresh }) {
    if (!this.#before) return;
    const { doc } = this.view.state;
    // Until something has come, the mark is the last reply's, which may be anywhere.
    if (fresh[1] !== text.length) return;
    const shown = doc.sliceString(Math.min(fresh[0], doc.length));
    let same = 0;
    while (same < shown.length && shown[same] === text[fresh[0] + same]) same += 1;
    const from = fresh[0] + same;
    if (from === doc.length && from === text.length) return;
    const { scrollTop, scrollHeight, clientHeight } = this.view.scrollDOM;
    const isFirst = doc === this.#before.doc;
    this.#replacedFrom = Math.min(this.#replacedFrom, from);
    this.view.dispatch({
      changes: { from, to: doc.length, insert: text.slice(from) },
      effects: setFresh.of([...fresh]),
      selection: { anchor: text.length },
      scrollIntoView: isFirst || scrollHeight - scrollTop - clientHeight < 200,
      annotations: unrecorded,
    });
  }

  /** @param {Conversation} conversation */
  endReply(conversation) {
    this.showReply(conversation);
    const before = this.#before;
    if (!before) return;
    const { text, fresh } = conversation;
    const [from, place] = [this.#replacedFrom, this.view.scrollSnapshot()];
    this.view.setState(
      this.view.state.doc === before.doc ? before : withReply(before, from, text, fresh),
    );
    this.view.dispatch({ effects: place });
    this.#before = null;
  }
}
