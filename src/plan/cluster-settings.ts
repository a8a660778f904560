import { PRIVATE_NETWORKS } from '../ssh/addresses.js';
import type { Annotations } from '../jobs/settings.js';

/** What the operator has told jobssh about the cluster. */
export interface ClusterSettings {
  domain: string;
  /** CIDR ranges in which an address counts as a peer. */
  podNetworks: string[];
  /** Annotations for jobs that do not set them. */
  defaults: Annotations;
  /** Refuse key types that FIPS 140 modules do not offer. */
  fips: boolean;
  /** The jobssh image from which pods copy the toolkit and the agent's engine. */
  toolkitImage: string;
  toolkitPullPolicy?: string;
  /** Jobs may ask for a NetworkPolicy. */
  jobNetworkPolicies: boolean;
  /** The end of the log of a container that fails under `run`, or of an init container of ours, goes into its pod's status. */
  terminationMessages?: boolean;
}

export const DEFAULT_CLUSTER: ClusterSettings = {
  domain: 'cluster.local',
  podNetworks: PRIVATE_NETWORKS,
  defaults: {},
  fips: false,
  toolkitImage: 'jobssh',
  jobNetworkPolicies: false,
};
