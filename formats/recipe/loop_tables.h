// The tables that say what happens around the steps: [eval], [save] and [log].
#pragma once

#include "formats/recipe/table_reader.h"

namespace dtc {

void readEval(TableReader table, Recipe::Eval &eval);
void readSave(TableReader table, const std::filesystem::path &folder, Recipe::Save &save);
void readLog(TableReader table, Recipe::Log &log);

} // namespace dtc
