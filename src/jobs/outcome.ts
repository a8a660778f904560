/** What a job's operator says of it. */
export interface Outcome {
  /** It is meant to have no pods for now, also if it had some before. */
  suspended?: boolean;
  /** Set if it has failed or is about to: the operator's words. */
  failure?: string;
  /** How often the operator has made all of its pods anew after a failure. */
  restarts?: number;
}
