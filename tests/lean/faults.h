/* Off-by-one faults, planted in a plan's loop IR or in its log of rewrites. */
#ifndef WEFT_TESTS_LEAN_FAULTS_H
#define WEFT_TESTS_LEAN_FAULTS_H

#include "compile/plan.h"

bool plant_fault(const weft_plan *plan, const char *name); /* False if the plan has no place for it. */

#endif
