import { once } from 'node:events';
import { StringDecoder } from 'node:string_decoder';
import { stripVTControlCharacters } from 'node:util';
import type { Source } from '../inspect/leader-log.js';
import { nameOfPod } from '../inspect/pods.js';
import { NOT_TEXT } from '../inspect/problem.js';
import { recordsSaidBy, type RunRecord } from '../inspect/records.js';
import { printError } from './terminal.js';

const RECORD_MARK = 'jobssh run: record ';
const START_MARK = 'jobssh run: all hosts accept a login';
const LONGEST_RECORD = 400;

/** The job's output goes to standard output, and whatever `logs` has to say itself to standard error. */
export class LogsOutput {
  /** Those that have gone by. Their pod may be gone before anyone could ask it. */
  readonly records: RunRecord[] = [];
  /** The sources in which `run` has started the command. */
  readonly started = new Set<string>();
  private readonly decoder = new StringDecoder();
  private source?: Source;
  private openLine = Buffer.alloc(0);

  note(text: string): void {
    if (process.stdout.isTTY) this.endLine();
    printError(`jobssh logs: ${text}`);
  }

  readonly write = async (bytes: Buffer, source: Source): Promise<void> => {
    if (this.source && this.source.id !== source.id) {
      this.endLine();
      const isSamePod = this.source.pod.metadata?.uid === source.pod.metadata?.uid;
      this.note(`going on with ${isSamePod ? 'the restarted' : 'the new'} pod ${nameOfPod(source.pod)}`);
    }
    this.source = source;
    const text = Buffer.concat([this.openLine, bytes]);
    const end = text.lastIndexOf('\n') + 1;
    this.openLine = text.subarray(end).subarray(-LONGEST_RECORD);
    if (text.includes(RECORD_MARK)) this.records.push(...recordsSaidBy(source.pod, text.toString('latin1', 0, end)));
    if (text.includes(START_MARK)) this.started.add(source.id);
    if (!process.stdout.write(process.stdout.isTTY ? asText(this.decoder.write(bytes)) : bytes))
      await once(process.stdout, 'drain');
  };

  private endLine(): void {
    if (this.openLine.length > 0) process.stdout.write('\n');
    this.openLine = Buffer.alloc(0);
  }
}

/** A job may not steer its reader's terminal. It may redraw its own line, as a progress bar does. */
function asText(text: string): string {
  return stripVTControlCharacters(text).replace(NOT_TEXT, (run) => run.replace(/[^\t\n\r]/g, ''));
}
