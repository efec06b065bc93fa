/* A kernel packs an operand into panels in every run, so that its register tiles read it in order. A constant is laid
 * out so once instead. With 16 columns to a panel,
 *
 *   Y[n,k] = X[n,c] * W[k,c]    becomes    W_panels[k,c,lane] = W[16*k+lane,c]
 *                                          Y[n,16*k+lane] = X[n,c] * W_panels[k,c,lane]
 *
 * The width depends on the machine and the constant alone, so plans for other batches share the copy. Only after a
 * rectifier, and with enough rows, are panels wider, for tiles that skip zeros; see kernel_skips_zeros. */
#ifndef OPT_LAYOUT_PANELS_H
#define OPT_LAYOUT_PANELS_H

#include "loopnest/program.h"
#include "machine/machine.h"

/* `constant` follows the program's inputs. */
const program *panels_apply(arena *a, const program *p, const bool *constant, const machine *m);

#endif
