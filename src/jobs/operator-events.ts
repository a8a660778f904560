// The Events in which operators say what they do to a whole job.

interface Event {
  reason?: string;
  message?: string;
}

/** `Suspended` on a Job, `MPIJobSuspended` and the like in Kubeflow, and `SuspendedJobs` on a JobSet. */
export function isSuspension(event: Event): boolean {
  return /Suspended(Jobs)?$/.test(event.reason ?? '') || isVolcanoCommand(event, 'AbortJob');
}

export function isResumption(event: Event): boolean {
  return /(Resumed|ResumeJobs)$/.test(event.reason ?? '') || isVolcanoCommand(event, 'ResumeJob');
}

/** Volcano's status does not keep these apart from its other restarts. */
export function isJobRestart({ reason, message = '' }: Event): boolean {
  return reason === 'ExecuteAction' && message.startsWith('Start to execute action RestartJob');
}

function isVolcanoCommand({ reason, message = '' }: Event, action: string): boolean {
  return reason === 'CommandIssued' && message.includes(action);
}
