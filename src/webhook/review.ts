import jsonPatch from 'fast-json-patch';
import * as z from 'zod/mini';

const anyObject = z.custom<object>((value) => typeof value === 'object' && value !== null && !Array.isArray(value));

const reviewSchema = z.object({
  apiVersion: z.literal('admission.k8s.io/v1'),
  request: z.object({
    uid: z.string(),
    namespace: z.string(),
    dryRun: z.nullish(z.boolean()),
    object: anyObject,
    oldObject: z.nullish(anyObject),
  }),
});

export type AdmissionRequest = z.infer<typeof reviewSchema>['request'];

/** A handler returns the object as it should be stored, or throws a Refusal. */
export interface Admitted {
  object: object;
  warnings?: string[];
}
export type AdmissionHandler = (request: AdmissionRequest) => Promise<Admitted>;

/** Undefined if the text is not an AdmissionReview. */
export function parseReview(text: string): AdmissionRequest | undefined {
  try {
    return reviewSchema.parse(JSON.parse(text)).request;
  } catch {
    return undefined;
  }
}

export function allow(request: AdmissionRequest, { object, warnings = [] }: Admitted): object {
  const patch = object === request.object ? [] : jsonPatch.compare(request.object, object);
  return review({
    uid: request.uid,
    allowed: true,
    warnings: warnings.map((warning) => `jobssh: ${warning}`),
    ...(patch.length > 0 && { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }),
  });
}

export function deny(request: AdmissionRequest, code: number, message: string): object {
  return review({ uid: request.uid, allowed: false, status: { code, message } });
}

function review(response: object): object {
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response };
}
