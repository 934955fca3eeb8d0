/* libsm86train: training kernels for NVIDIA SM86 GPUs, and for the CPU. This includes the whole of
 * the core library; status.h has the rules that every call follows. */
#ifndef SM86TRAIN_SM86TRAIN_H
#define SM86TRAIN_SM86TRAIN_H

#include <sm86train/admission.h>
#include <sm86train/build_plan.h>
#include <sm86train/call.h>
#include <sm86train/custom.h>
#include <sm86train/device.h>
#include <sm86train/graph.h>
#include <sm86train/kernel.h>
#include <sm86train/ledger.h>
#include <sm86train/ops.h>
#include <sm86train/plan.h>
#include <sm86train/qualify.h>
#include <sm86train/status.h>
#include <sm86train/store.h>
#include <sm86train/tensor.h>

#endif
