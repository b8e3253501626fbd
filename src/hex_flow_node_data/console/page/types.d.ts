// The types that JSDoc comments cannot hold. Those of the server's answers, and `ElementsById`, come from
// scripts/page_types.py.

/** A report's data, or null on a served page. */
declare const REPORT: { listing: Listing; findings: FindingJson[][] } | null;

type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementFor<Selector> = HTMLElementTagNameMap[TagOf<Selector> & keyof HTMLElementTagNameMap];

interface Key {
  keys: string[];
  does: string;
  run(event: KeyboardEvent): unknown;
  when?(): boolean;
  /** It changes an episode, so a read-only page lacks it. */
  writes?: boolean;
  /** It acts again and again while it is held down. */
  repeats?: boolean;
}

interface PageScreen {
  element: HTMLElement;
  keys: Key[];
  show(listing: Listing): void;
  leave?(): void;
}

interface EpisodeSource {
  /** Null if nothing has changed since that version. */
  listing(version: string): Promise<Listing | null>;
  playback(row: Row): Promise<Playback | { error: string }>;
  findings(row: Row): Promise<FindingJson[]>;
  /** By id, for those that have been checked. One that cannot be read has null. */
  motions(rows: Row[]): Promise<Record<string, Motion | null>>;
  thumbnailUrl(row: Row): string;
  endUrl(row: Row, camera: string, end: "first" | "last"): string;
  frameUrl(row: Row, camera: CameraFrames, index: number): string;
}
