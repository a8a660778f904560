import { Counter, Gauge, Histogram, Registry, collectDefaultMetrics } from 'prom-client';

const SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** docs/operations.md has a row for each. The names that controller-runtime has mean the same here. */
export class Metrics {
  readonly registry = new Registry();
  readonly reconciles = this.counter('controller_runtime_reconcile_total', 'Reconciles.', ['controller', 'result']);
  readonly reconcileTime = this.histogram('controller_runtime_reconcile_time_seconds', 'Time of a reconcile.', [
    'controller',
  ]);
  readonly requests = this.counter('rest_client_requests_total', 'API calls; code 0 is no answer.', ['method', 'code']);
  readonly admissions = this.counter('jobssh_admissions_total', 'Admission requests.', ['webhook', 'result']);
  readonly admissionTime = this.histogram('controller_runtime_webhook_latency_seconds', 'Time of an admission.', [
    'webhook',
  ]);
  readonly jobToSecret = this.histogram(
    'jobssh_job_to_secret_seconds',
    'Time from seeing a job to having made its Secret.',
    [],
  );
  readonly keysMade = this.counter('jobssh_keys_generated_total', 'Key pairs made, those made ahead included.', [
    'type',
  ]);
  readonly keysLost = this.counter('jobssh_keys_lost_total', 'Times that a running job had to get new keys.', []);

  constructor() {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
  }

  /** A gauge that is read at each scrape. */
  gauge(
    name: string,
    help: string,
    read: () => number | [Record<string, string>, number][],
    labelNames: string[] = [],
  ): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => {
        const value = read();
        if (typeof value === 'number') gauge.set(value);
        else for (const [labels, each] of value) gauge.set(labels, each);
      },
    });
  }

  private counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  private histogram(name: string, help: string, labelNames: string[]): Histogram {
    return new Histogram({ name, help, labelNames, buckets: SECONDS, registers: [this.registry] });
  }
}
