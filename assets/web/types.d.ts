/** What is stored and exported. docs/reference/page.md describes the format, and store/format.js checks it. */

interface Version {
  text: string;
  reasoning: string;
  /** Data URIs. */
  images: string[];
  files?: Attachment[];
  /** The messages after this version, while another is chosen. */
  following?: Message[];
  figures?: ReplyFigures;
  calls?: ToolCall[];
}

interface ToolCall {
  id: string;
  name: string;
  /** JSON, as the model wrote it. */
  arguments: string;
  state: "asked" | "begun" | "done" | "failed" | "declined";
  result: string;
}

interface Attachment {
  name: string;
  text: string;
  /** Zero if the server could not count them. */
  tokens: number;
}

interface ReplyFigures {
  tokens: number;
  tokensPerSecond: number;
  usedTokens: number;
  contextTokens: number;
  wasPromptCut: boolean;
  reachedLimit: boolean;
}

/** Another version of a story's latest part. */
interface PartVersion {
  text: string;
  typedLength: number;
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
  /** A character is what a chat with it begins as. */
  kind: "chat" | "story" | "character";
  title: string;
  updated: number;
  /** A chat's system prompt, or a story's memory. */
  memory: string;
  note: string;
  lore: LoreEntry[];
  characterName: string;
  /** The character's, as a data URI. */
  picture: string;
  /** Those that are shown and sent. */
  messages: Message[];
  draft: Version;
  text: string;
  /** Where in the text the model's latest part begins and ends. */
  fresh: [number, number];
  /** How much of that part leads up to the last words that the user typed in it. */
  typedLength: number;
  earlierVersions: PartVersion[];
  laterVersions: PartVersion[];
  source?: Source;
}

/** By field, so that changes to different fields can be merged. */
type Digests = Record<string, string>;

interface Summary {
  id: string;
  kind: Conversation["kind"];
  title: string;
  firstLine: string;
  picture: string;
  isBlank: boolean;
  updated: number;
  revision: string;
  digests: Digests;
}

/** One save on the server. */
interface ServerCopy {
  revision: string;
  digests: Digests;
}

/** The last save that both sides had. Its revision is empty before the first. */
interface Link extends ServerCopy {
  id: string;
  isWanted: boolean;
  /** The latest that were sent, since an answer may be lost, or go to another tab. */
  sent: ServerCopy[];
}

interface Imported {
  conversations: Conversation[];
  /** What the file holds that has no effect here. */
  unused: string[];
  /** What was not taken in at all. */
  leftOut?: string[];
}

/** A token as the server reports it. */
interface Chance {
  token: string;
  bytes: number[];
  logprob: number;
  top_logprobs: Chance[];
}

// biome-ignore lint/suspicious/noExplicitAny: files and replies are checked where they are read
type Json = any;
