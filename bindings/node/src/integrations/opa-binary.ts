// Microsoft's SDK has these to find an `opa` program. libacs has OPA built in, so
// there is nothing to find; they let start-up code written for that SDK run.

/** @deprecated Not read. */
export const OPA_PATH_ENV = "ACS_OPA_PATH";
/** @deprecated Not read. */
export const DISABLE_BUNDLED_OPA_ENV = "ACS_OPA_NO_BUNDLE";

/** @deprecated No `opa` program is used. */
export const platformOpaKey = (): string => `${process.platform}-${process.arch}`;
/** @deprecated No `opa` program is used. */
export const resolveBundledOpa = (): undefined => undefined;
/** @deprecated No `opa` program is used. */
export const configureOpaPath: (opaHint?: string) => undefined = () => undefined;
/** @deprecated No `opa` program is used. */
export const ensureOpaResolvable: (opaHint?: string) => undefined = () => undefined;
