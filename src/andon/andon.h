// All of andon's C++ API.
#pragma once

// IWYU pragma: begin_exports
#include "andon/autograd/engine.h"
#include "andon/autograd/function.h"
#include "andon/core/determinism.h"
#include "andon/core/parallel.h"
#include "andon/core/tensor.h"
#include "andon/core/thread_state.h"
#include "andon/data/dataset.h"
#include "andon/data/loader.h"
#include "andon/data/transforms.h"
#include "andon/generated/functions.h"
#include "andon/nn/checkpoint.h"
#include "andon/nn/functional.h"
#include "andon/nn/init.h"
#include "andon/nn/modules/container.h"
#include "andon/nn/modules/layers.h"
#include "andon/nn/modules/loss.h"
#include "andon/nn/modules/stateless.h"
#include "andon/nn/utils.h"
#include "andon/ops/autocast.h"
#include "andon/ops/cuda.h"
#include "andon/ops/operators.h"
#include "andon/ops/subscript.h"
#include "andon/ops/tensor_from.h"
#include "andon/optim/algorithms.h"
// IWYU pragma: end_exports
