/* Whether a plan can be launched from PTX that someone else has written. */
#ifndef WEFT_EXEC_PTX_H
#define WEFT_EXEC_PTX_H

#include "compile/plan.h"
#include "lang/tree.h"

/* Fails with WEFT_ERR_ARGUMENT unless each launch has its entry, with parameters of the sizes that it is passed. The
 * driver checks the rest of the text, but not this: it reads as many arguments as the entry declares. The text ends in
 * a NUL. */
weft_status weft_ptx_check_entries(const weft_source *ptx, const weft_tree *tree, const weft_plan *plan,
                                   weft_diag *diag);

#endif
