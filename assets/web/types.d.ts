/** What is stored and exported. docs/page.md describes the format, and store/format.js checks it. */

interface Version {
  text: string;
  reasoning: string;
  /** Data URIs. */
  images: string[];
}

interface Message {
  role: "user" | "assistant";
  /** Every reply and edit is kept. */
  versions: Version[];
  chosen: number;
  /** The text of an edit that is still open. */
  editing?: string;
}

interface LoreEntry {
  keys: string[];
  /** If there are any, one of these must occur too. */
  alsoKeys: string[];
  text: string;
  always: boolean;
  enabled: boolean;
  matchCase: boolean;
  /** The entry as its file had it. */
  original?: Json;
}

/** The file that a conversation was imported from. */
type Source =
  { kind: "card"; name: string; dataUri: string } | { kind: "lite"; name: string; story: Json };

interface Conversation {
  id: string;
  kind: "chat" | "story";
  title: string;
  updated: number;
  /** A chat's system prompt, or a story's memory. */
  memory: string;
  note: string;
  lore: LoreEntry[];
  characterName: string;
  messages: Message[];
  draft: Version;
  text: string;
  /** Where in the text the model's latest part begins and ends. */
  fresh: [number, number];
  /** What stood in its place before a retry. */
  replaced: string;
  source?: Source;
  /** Its slot on the server, what that held when last seen, and the `updated` that was sent. */
  server?: { slot: number; stamp: string; sent: number };
}

interface Summary {
  id: string;
  kind: Conversation["kind"];
  title: string;
  updated: number;
  onServer: boolean;
  isUnsent: boolean;
  revision: string;
}

interface Imported {
  conversations: Conversation[];
  /** What the file holds that has no effect here. */
  unused: string[];
}

/** A token as the server reports it. */
interface Chance {
  token: string;
  logprob: number;
  top_logprobs: Chance[];
}

// biome-ignore lint/suspicious/noExplicitAny: files and replies are checked where they are read
type Json = any;
