/* busmodel/transaction/branch_record.h: a branch as the store keeps it. */
#pragma once
#include "busmodel/transaction/branch.h"

json_t *branch_to_json(const Branch *branch);
/* Fills in all but the branch's names. False if the record is damaged. */
bool branch_read_work(Branch *branch, json_t *record);
