/** Something that the job's author must change. The message is one sentence with the cause and the fix. */
export class Refusal extends Error {}

/** The author's text, made safe to show on one line. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 77)}...` : text);
}
