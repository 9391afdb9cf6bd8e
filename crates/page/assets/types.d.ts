// What the hub sends, as far as the page reads it: the protobuf JSON of `fleetward.v1`, and the
// lines of src/feed.rs. Enums are the names of their values, such as `STATE_READY`.

interface Named {
  cluster: string;
  kind: string;
  namespace: string;
  name: string;
}

interface Instance extends Named {
  tenant: string;
  worker: string;
  state: string;
  reason: string;
  message: string;
  since?: string;
  slot: number;
}

interface ClusterInfo {
  name: string;
  state: string;
  message: string;
  uncounted: boolean;
  unassignedSlots: number;
  slotsByWorker: Record<string, number>;
}

interface WorkerInfo {
  name: string;
  state: string;
  slots: number;
  lastError: string;
}

interface Overview {
  status: { fleet: string; version: string; tenantsError: string };
  clusters: ClusterInfo[];
  workers: WorkerInfo[];
  visitor: { name: string | null; role: string; tenant: string | null; mayResync: boolean };
}

interface Line {
  events?: { type: string; instance?: Instance; uncountedClusters: string[] }[];
  now?: number;
  overview?: Overview;
  error?: string;
}

interface ObjectReference {
  kind: string;
  namespace: string;
  name: string;
}

interface Progress {
  name: string;
  status: string;
  state: string;
  message: string;
  parts: Progress[];
}

interface Reconcile {
  startedAt?: string;
  duration?: string;
  trigger: string;
  outcome: string;
  writes: number;
  error: string;
  traceId: string;
}

interface Description {
  instance: Instance;
  unavailable: string;
  children: { object: ObjectReference; health: string; message: string; isInstance: boolean }[];
  conditions: { type: string; status: string; reason: string; message: string; since?: string }[];
  obstacles: { child?: ObjectReference; stage: string; reason: string; message: string }[];
  plans: Progress[];
  reconciles: Reconcile[];
}

interface ResyncResponse {
  results: {
    instance: Instance;
    outcome: string;
    message: string;
    writes: number;
  }[];
}
