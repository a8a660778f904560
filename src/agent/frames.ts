// How messages travel: a line with a mark and JSON, and for bulk data some bytes after it, whose number is the JSON's
// `bytes`. Each character of the line is one byte. A login shell may print anything before and between messages.

/** It has the protocol's version. */
export const MARK = 'jobssh-2 ';
/** After the bytes. If it is not there, another process has written into their midst. */
export const TRAILER = '|end|\n';
