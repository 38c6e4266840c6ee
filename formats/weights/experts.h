// Mixtures of experts are published with one tensor for each expert, and trained with all experts
// stacked in one.
#pragma once

#include "formats/weights/rules.h"

namespace dtc::weights {

/// Makes the model's stacked tensors that the file lacks, as transformers does when it loads:
///
///   mlp.experts.down_proj [E,h,i]       of  mlp.experts.{0..E-1}.down_proj.weight [h,i]
///   mlp.experts.gate_up_proj [E,2i,h]   of  the same experts' gate_proj above their up_proj
///
/// Whatever is incomplete or does not fit stays as it is, and is reported later.
void stackExperts(FileTensors &tensors, const Shapes &model);

} // namespace dtc::weights
