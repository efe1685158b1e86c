// Every layer, built and run from one seed. Each row prints its own source and the fingerprints of
// what it gave. tests/nn/test_cpp_twins.py runs that source as Python, and compares.
#include <gtest/gtest.h>
#include <torch/torch.h>

namespace {

using namespace torch;
using namespace torch::nn;
using namespace torch::nn::utils::rnn;
using std::nullopt;
using Tensors = std::vector<Tensor>;
using Sizes = std::vector<int64_t>;
using Factors = std::vector<double>;

// Python knows these inputs by the same names. They have the same values whenever they are drawn,
// since C++ leaves the order of a call's arguments open.
Tensor noise(IntArrayRef sizes, uint64_t seed = 0) { return torch::randn(sizes, Generator(seed)); }
Tensor rows(uint64_t seed = 0) { return noise({5, 4}, seed); }
Tensor series(uint64_t seed = 0) { return noise({2, 4, 9}, seed); }
Tensor image() { return noise({2, 4, 7, 6}); }
Tensor volume() { return noise({2, 4, 5, 4, 6}); }
Tensor steps(uint64_t seed = 0) { return noise({5, 3, 4}, seed); }
Tensor weights() { return tensor({0.5, 1.0, 2.0, 3.0}); }
Tensor classes() { return tensor({0, 3, 1, 1, 2}); }
Tensor signs() { return tensor({1.0, -1.0, -1.0, 1.0, 1.0}); }
Tensor causal() { return TransformerImpl::generate_square_subsequent_mask(5); }
Tensor padding() { return noise({3, 5}).gt(0.5); }
Tensor cityblock(const Tensor& a, const Tensor& b) { return (a - b).abs().sum(1); }

/// The inputs whose gradients are compared, by their fingerprints, which fixes their order.
using Leaves = std::map<std::string, Tensor>;

Tensor learned(const Tensor& input, Leaves& leaves) {
  return (leaves[fingerprint(input)] = input.clone().requires_grad_()).clone();
}

void collect(Tensors& found, const Tensor& tensor) {
  if (tensor.defined()) found.push_back(tensor);
}
void collect(Tensors& found, const PackedSequence& sequence) { collect(found, sequence.data()); }
void collect(Tensors& found, const ASMoutput& result) { collect(found, result.output); }
template <class... Parts>
void collect(Tensors& found, const std::tuple<Parts...>& parts) {
  std::apply([&](const auto&... part) { (collect(found, part), ...); }, parts);
}

/// Calls a layer, and adds its outputs to `found` and its marked inputs to `leaves`.
using Call = void (*)(Module& layer, Leaves& leaves, Tensors& found);

std::string hash(const Tensors& tensors) {
  return fingerprint(serialize::List(tensors.begin(), tensors.end()));
}

/// The outputs, and the gradients of the inputs and the parameters.
std::string step(Module& layer, Call call) {
  Leaves leaves;
  Tensors found;
  layer.zero_grad();
  call(layer, leaves, found);
  for (const Tensor& output : found) {
    if (output.requires_grad()) output.backward(noise(output.sizes(), 9), /*retain_graph=*/true);
  }
  const std::string outputs = hash(found);
  found.clear();
  for (const auto& [key, leaf] : leaves) collect(found, leaf.grad());
  for (const Tensor& parameter : layer.parameters()) collect(found, parameter.grad());
  return outputs + "\t" + hash(found);
}

void report(const char* source, std::shared_ptr<Module> (*make)(), Call call) {
  SCOPED_TRACE(source);
  manual_seed(1);
  const std::shared_ptr<Module> layer = make();
  std::string line = fingerprint(layer->state_dict());
  line += "\t" + step(*layer, call);
  const std::string trained = fingerprint(layer->state_dict());
  const std::shared_ptr<Module> copy = layer->clone();
  line += "\t" + step(*copy, call);
  copy->eval();
  line += "\t" + step(*copy, call);
  line += "\t" + fingerprint(copy->state_dict()) + "\t" + hash({torch::rand({1})});
  std::cout << "twin\t" << source << "\t" << line << "\n";

  for (const Tensor& parameter : copy->parameters()) parameter.detach().zero_();
  EXPECT_EQ(fingerprint(layer->state_dict()), trained) << "the clone shares state";
}

// A row is a layer, and a call of `m`, which is that layer. `X` marks an input to differentiate.
#define X(input) learned(input, leaves)
#define ROW(source, layer, call)                                            \
  report(                                                                   \
      source, []() -> std::shared_ptr<Module> { return (layer).ptr(); },    \
      [](Module& module, [[maybe_unused]] Leaves& leaves, Tensors& found) { \
        auto& m = *module.as<decltype(layer)>();                            \
        collect(found, call);                                               \
      })
#define TWIN(layer, call) ROW(#layer "\t" #call, layer, call)
#define ON(layer, ...) ROW(#layer "\tm.forward(" #__VA_ARGS__ ")", layer, m.forward(__VA_ARGS__))

// clang-format off
TEST(Twins, Activations) {
  ON(Sigmoid(), X(image()));
  ON(Tanh(), X(image()));
  ON(SiLU(), X(image()));
  ON(Mish(), X(image()));
  ON(LogSigmoid(), X(image()));
  ON(Tanhshrink(), X(image()));
  ON(Softsign(), X(image()));
  ON(ReLU(ReLUOptions().inplace(true)), X(image()));
  ON(ReLU6(), X(image()));
  ON(SELU(SELUOptions().inplace(true)), X(image()));
  ON(ELU(ELUOptions().alpha(0.3)), X(image()));
  ON(CELU(CELUOptions().alpha(0.3).inplace(true)), X(image()));
  ON(LeakyReLU(LeakyReLUOptions().negative_slope(0.3)), X(image()));
  ON(RReLU(RReLUOptions().lower(0.2).upper(0.7)), X(image()));
  ON(PReLU(PReLUOptions().num_parameters(4).init(0.1)), X(image()));
  ON(Hardtanh(HardtanhOptions().min_val(-0.5).max_val(0.25)), X(image()));
  ON(Threshold(ThresholdOptions(0.2, -3)), X(image()));
  ON(GELU(GELUOptions().approximate("tanh")), X(image()));
  ON(GLU(0), X(image()));
  ON(Softplus(SoftplusOptions().beta(2).threshold(1)), X(image()));
  ON(Hardshrink(0.3), X(image()));
  ON(Softshrink(0.3), X(image()));
  ON(Softmax(1), X(image()));
  ON(LogSoftmax(0), X(image()));
  ON(Softmin(2), X(image()));
  ON(Softmax2d(), X(image()));
}

TEST(Twins, LinearLayersAndTables) {
  ON(Identity(), X(rows()));
  ON(Flatten(FlattenOptions().start_dim(0).end_dim(2)), X(image()));
  ON(Unflatten(UnflattenOptions(1, {2, 2})), X(rows()));
  ON(Linear(4, 3), X(rows()));
  ON(Linear(LinearOptions(9, 2).bias(false)), X(series()));
  ON(Bilinear(BilinearOptions(4, 4, 3).bias(false)), X(rows()), X(rows(1)));
  ON(Bilinear(4, 2, 3), X(rows()), X(noise({5, 2})));
  ON(CosineSimilarity(CosineSimilarityOptions().dim(0).eps(2.5)), X(rows()), X(rows(1)));
  ON(PairwiseDistance(PairwiseDistanceOptions().p(3).eps(0.1).keepdim(true)), X(rows()), X(rows(1)));
  ON(Embedding(EmbeddingOptions(4, 3).padding_idx(-1).max_norm(1.5).norm_type(1)
                   .scale_grad_by_freq(true).sparse(false)), classes());
  ON(Embedding::from_pretrained(rows()), classes());
  ON(Embedding::from_pretrained(
         rows(), EmbeddingFromPretrainedOptions().freeze(false).padding_idx(1).max_norm(1)), classes());
  ON(EmbeddingBag(EmbeddingBagOptions(4, 3).mode(kMax).padding_idx(-2).max_norm(1.5).norm_type(1)),
     classes(), tensor({0, 2, 2}));
  ON(EmbeddingBag::from_pretrained(rows(), EmbeddingBagFromPretrainedOptions().freeze(false)
                                               .mode(kSum).include_last_offset(true)),
     classes(), tensor({0, 2, 5}), X(signs()));
}

TEST(Twins, Convolutions) {
  ON(Conv1d(Conv1dOptions(4, 6, 3).stride(2).padding(1).groups(2)), X(series()));
  ON(Conv1d(Conv1dOptions(4, 2, 4).padding(kSame).padding_mode(kCircular)), X(series()));
  ON(Conv2d(Conv2dOptions(4, 3, 3).padding({1, 2}).padding_mode(kReflect).bias(false)), X(image()));
  ON(Conv2d(Conv2dOptions(4, 3, {2, 3}).padding(kValid).dilation({2, 1})), X(image()));
  ON(Conv3d(Conv3dOptions(4, 2, 3).padding({2, 0, 1}).padding_mode(kReplicate)), X(volume()));
  ON(Conv3d(Conv3dOptions(4, 2, 3).padding(kSame).dilation({2, 1, 1})), X(volume()));
  ON(ConvTranspose1d(ConvTranspose1dOptions(4, 6, 3).stride(2).groups(2).dilation(2)), X(series()));
  ON(ConvTranspose2d(ConvTranspose2dOptions(4, 2, 3).stride(2)), X(image()), Sizes({16, 13}));
  ON(ConvTranspose3d(ConvTranspose3dOptions(4, 2, 3).stride(2).padding(1).output_padding({1, 0, 1})
                         .bias(false)), X(volume()));
}

TEST(Twins, Pools) {
  ON(MaxPool1d(MaxPool1dOptions(3).stride(2).padding(1)), X(series()));
  ON(MaxPool2d(MaxPool2dOptions({3, 2}).stride(2).padding(1).dilation(2).ceil_mode(true)), X(image()));
  ON(MaxPool3d(MaxPool3dOptions(2).stride({2, 1, 3}).ceil_mode(true)), X(volume()));
  TWIN(MaxPool1d(MaxPool1dOptions(2).dilation(2)), m.forward_with_indices(X(series())));
  TWIN(MaxPool2d(MaxPool2dOptions(3).stride({1, 2}).padding(1)), m.forward_with_indices(X(image())));
  TWIN(MaxPool3d(MaxPool3dOptions(2).ceil_mode(true)), m.forward_with_indices(X(volume())));
  ON(AvgPool1d(AvgPool1dOptions(2).padding(1).count_include_pad(false)), X(series()));
  ON(AvgPool2d(AvgPool2dOptions(3).stride(2).padding(1).ceil_mode(true).divisor_override(5)), X(image()));
  ON(AvgPool3d(AvgPool3dOptions(3).stride(2).padding(1).count_include_pad(false)), X(volume()));
  ON(AdaptiveAvgPool1d(4), X(series()));
  ON(AdaptiveAvgPool2d(AdaptiveAvgPool2dOptions({nullopt, 4})), X(image()));
  ON(AdaptiveAvgPool3d(AdaptiveAvgPool3dOptions({2, nullopt, 4})), X(volume()));
  ON(AdaptiveMaxPool1d(4), X(series()));
  ON(AdaptiveMaxPool2d(AdaptiveMaxPool2dOptions({3, nullopt})), X(image()));
  TWIN(AdaptiveMaxPool3d(AdaptiveMaxPool3dOptions({3, 2, 4})), m.forward_with_indices(X(volume())));
  ON(MaxUnpool1d(MaxUnpool1dOptions(3).stride(2).padding(1)), X(noise({1, 1, 3})), tensor({{{0, 2, 3}}}));
  ON(MaxUnpool2d(2), X(noise({1, 1, 1, 2})), tensor({1, 8}).view({1, 1, 1, 2}), Sizes({3, 5}));
  ON(MaxUnpool3d(2), X(noise({1, 1, 1, 1, 2})), tensor({1, 7}).view({1, 1, 1, 1, 2}));
  ON(LPPool1d(LPPool1dOptions(2, 3).stride(2)), X(series()));
  ON(LPPool2d(LPPool2dOptions(4, {2, 3}).ceil_mode(true)), X(image()));
  ON(LPPool3d(LPPool3dOptions(2, 2).stride(1)), X(volume()));
}

TEST(Twins, PaddingAndResizing) {
  ON(ZeroPad1d(ZeroPad1dOptions({2, 1})), X(series()));
  ON(ZeroPad2d(ZeroPad2dOptions({2, 0, -1, 3})), X(image()));
  ON(ZeroPad3d(ZeroPad3dOptions({2, 0, 1, 3, 1, 2})), X(volume()));
  ON(ReflectionPad1d(ReflectionPad1dOptions({2, 1})), X(series()));
  ON(ReflectionPad2d(ReflectionPad2dOptions({2, 0, -1, 3})), X(image()));
  ON(ReflectionPad3d(ReflectionPad3dOptions({2, 0, 1, 3, 1, 2})), X(volume()));
  ON(ReplicationPad1d(ReplicationPad1dOptions({2, 1})), X(series()));
  ON(ReplicationPad2d(ReplicationPad2dOptions({2, 0, -1, 3})), X(image()));
  ON(ReplicationPad3d(ReplicationPad3dOptions({2, 0, 1, 3, 1, 2})), X(volume()));
  ON(ConstantPad1d(ConstantPad1dOptions({2, 1}, 1.5)), X(series()));
  ON(ConstantPad2d(ConstantPad2dOptions({2, 0, -1, 3}, 1.5)), X(image()));
  ON(ConstantPad3d(ConstantPad3dOptions({2, 0, 1, 3, 1, 2}, 1.5)), X(volume()));
  ON(Upsample(UpsampleOptions().size(Sizes({13})).mode(kLinear)), X(series()));
  ON(Upsample(UpsampleOptions().scale_factor(Factors({1.7, 0.6})).mode(kBicubic).align_corners(true)),
     X(image()));
  ON(PixelShuffle(2), X(image()));
  ON(PixelUnshuffle(3), X(noise({2, 6, 9})));
  ON(Unfold(UnfoldOptions({3, 2}).dilation(2).padding(1).stride({1, 2})), X(image()));
  ON(Fold(FoldOptions({4, 5}, 2).dilation({1, 2}).padding({1, 0}).stride(2)), X(noise({2, 8, 6})));
}

TEST(Twins, NormsAndDropouts) {
  ON(BatchNorm1d(BatchNorm1dOptions(4).momentum(nullopt).affine(false)), X(series()));
  ON(BatchNorm2d(BatchNorm2dOptions(4).eps(0.1).momentum(0.4)), X(image()));
  ON(BatchNorm3d(BatchNorm3dOptions(4).track_running_stats(false)), X(volume()));
  ON(InstanceNorm1d(InstanceNorm1dOptions(5).track_running_stats(true)), X(rows()));
  ON(InstanceNorm2d(InstanceNorm2dOptions(4).eps(0.1).momentum(0.3).affine(true)
                        .track_running_stats(true)), X(image()));
  ON(InstanceNorm3d(4), X(volume()));
  ON(LayerNorm(LayerNormOptions({7, 6}).eps(0.1)), X(image()));
  ON(GroupNorm(GroupNormOptions(2, 4).eps(0.1)), X(image()));
  ON(LocalResponseNorm(LocalResponseNormOptions(2).alpha(0.5).beta(0.6).k(2)), X(series()));
  ON(Dropout(DropoutOptions(0.3).inplace(true)), X(image()));
  ON(Dropout2d(0.3), X(image()));
  ON(Dropout3d(0.3), X(volume()));
  ON(Dropout3d(0.6), X(image()));
  ON(AlphaDropout(0.3), X(image()));
  ON(FeatureAlphaDropout(0.3), X(image()));
}

TEST(Twins, Losses) {
  ON(MSELoss(MSELossOptions(kSum)), X(rows()), X(rows(1)));
  ON(L1Loss(L1LossOptions().reduction(kNone)), X(rows()), X(rows(1)));
  ON(SmoothL1Loss(SmoothL1LossOptions().beta(0.2).reduction(kSum)), X(rows()), rows(1));
  ON(HuberLoss(HuberLossOptions().delta(0.4).reduction(kNone)), X(rows()), rows(1));
  ON(NLLLoss(NLLLossOptions().weight(weights()).ignore_index(1)), X(rows()), classes());
  ON(CrossEntropyLoss(CrossEntropyLossOptions().weight(weights()).ignore_index(3)
                          .label_smoothing(0.2).reduction(kSum)), X(rows()), classes());
  ON(BCELoss(BCELossOptions().weight(weights())), X(rows().sigmoid()), rows(1).sigmoid());
  ON(BCEWithLogitsLoss(BCEWithLogitsLossOptions().weight(weights()).pos_weight(weights().flip(0))),
     X(rows()), rows(1).sigmoid());
  ON(KLDivLoss(KLDivLossOptions().reduction(kBatchMean).log_target(true)), X(rows()), rows(1));
  ON(PoissonNLLLoss(PoissonNLLLossOptions().log_input(false).full(true).eps(0.1)),
     X(rows().exp()), rows(1).exp());
  ON(SoftMarginLoss(SoftMarginLossOptions(kNone)), X(rows()), rows(1).sign());
  ON(MultiLabelSoftMarginLoss(MultiLabelSoftMarginLossOptions().weight(weights())),
     X(rows()), rows(1).sigmoid());
  ON(MultiLabelMarginLoss(MultiLabelMarginLossOptions(kSum)), X(noise({4})), tensor({3, 0, -1, 1}));
  ON(MultiMarginLoss(MultiMarginLossOptions().p(2).margin(0.5).weight(weights())), X(rows()), classes());
  ON(HingeEmbeddingLoss(HingeEmbeddingLossOptions().margin(0.5)), X(noise({5})), signs());
  ON(MarginRankingLoss(MarginRankingLossOptions().margin(0.5)), X(noise({5})), X(noise({5}, 1)), signs());
  ON(CosineEmbeddingLoss(CosineEmbeddingLossOptions().margin(-0.5)), X(rows()), X(rows(1)), signs());
  ON(TripletMarginLoss(TripletMarginLossOptions().margin(2).p(3).eps(0.1).swap(true)),
     X(rows()), X(rows(1)), X(rows(2)));
  ON(TripletMarginWithDistanceLoss(TripletMarginWithDistanceLossOptions()
                                       .distance_function(cityblock).margin(3).swap(true)),
     X(rows()), X(rows(1)), X(rows(2)));
  ON(CTCLoss(CTCLossOptions().blank(3).zero_infinity(true).reduction(kNone)),
     X(steps().log_softmax(2)), tensor({0, 1, 2, 2, 1}), tensor({5, 2, 4}), tensor({2, 2, 1}));
  ON(AdaptiveLogSoftmaxWithLoss(AdaptiveLogSoftmaxWithLossOptions(4, 5, {1, 3}).div_value(1.5)
                                    .head_bias(true)), X(rows()), classes());
  TWIN(AdaptiveLogSoftmaxWithLoss(AdaptiveLogSoftmaxWithLossOptions(4, 5, {2})), m.log_prob(X(rows())));
}

TEST(Twins, RecurrentLayers) {
  ON(RNN(RNNOptions(4, 3).num_layers(2).nonlinearity(kReLU).dropout(0.3)), X(steps()), X(noise({2, 3, 3})));
  ON(GRU(GRUOptions(4, 5).batch_first(true).bidirectional(true).bias(false)), X(steps()));
  ON(GRU(4, 2), X(rows()));
  ON(LSTM(LSTMOptions(4, 6).num_layers(2).bidirectional(true).proj_size(2).dropout(0.3)),
     X(steps()), std::make_tuple(X(noise({4, 3, 2})), X(noise({4, 3, 6}))));
  TWIN(LSTM(LSTMOptions(4, 3).bidirectional(true)), m.forward_with_packed_input(
           pack_padded_sequence(X(steps()), tensor({2, 5, 3}), false, false)));
  TWIN(GRU(4, 3), m.forward_with_packed_input(
           pack_padded_sequence(X(steps()), tensor({2, 5, 2}), false, false), X(noise({1, 3, 3}))));
  ON(RNNCell(RNNCellOptions(4, 3).nonlinearity(kReLU)), X(rows()), X(noise({5, 3})));
  ON(GRUCell(GRUCellOptions(4, 3).bias(false)), X(noise({4})));
  ON(LSTMCell(4, 4), X(rows()), std::make_tuple(X(rows(1)), X(rows(2))));
}

TEST(Twins, Transformers) {
  ON(MultiheadAttention(MultiheadAttentionOptions(4, 2).dropout(0.2).add_bias_kv(true)
                            .add_zero_attn(true).vdim(3)),
     X(steps()), X(steps(1)), X(noise({5, 3, 3})), padding(), true, causal(), false);
  ON(TransformerEncoderLayer(TransformerEncoderLayerOptions(4, 2).dim_feedforward(6)
                                 .activation(kGELU)), X(steps()), causal(), padding());
  ON(TransformerDecoderLayer(TransformerDecoderLayerOptions(4, 2).dim_feedforward(6).dropout(0.3)),
     X(steps()), X(steps(1)), causal());
  ON(TransformerEncoder(TransformerEncoderLayer(4, 2), 2), X(steps()));
  ON(TransformerDecoder(TransformerDecoderLayer(4, 2), 2), X(steps()), X(steps(1)));
  ON(Transformer(TransformerOptions(4, 2, 2, 1).dim_feedforward(6)), X(steps()), X(steps(1)));
}

TEST(Twins, BeyondLibTorch) {
  ON(Hardsigmoid(), X(rows()));
  ON(Hardswish(), X(rows()));
  ON(Dropout1d(0.4), X(series()));
  ON(BatchNorm1d(BatchNorm1dOptions(4).bias(false)), X(rows()));
  ON(InstanceNorm1d(InstanceNorm1dOptions(4).affine(true).bias(false)), X(series()));
  ON(LayerNorm(LayerNormOptions({4}).bias(false)), X(rows()));
  ON(GroupNorm(GroupNormOptions(2, 4).bias(false)), X(series()));
  ON(RMSNorm(RMSNormOptions({7, 6}).eps(0.1)), X(image()));
  ON(GaussianNLLLoss(GaussianNLLLossOptions().full(true).eps(0.5)), X(rows()), rows(1), X(rows(2).exp()));
  ON(CircularPad1d(CircularPad1dOptions({2, 1})), X(series()));
  ON(CircularPad2d(CircularPad2dOptions({2, 0, 1, 3})), X(image()));
  ON(CircularPad3d(1), X(volume()));
  ON(ChannelShuffle(2), X(image()));
  ON(Upsample(UpsampleOptions().scale_factor(Factors({0.7})).mode(kLinear).recompute_scale_factor(true)),
     X(series()));
  ON(UpsamplingNearest2d(UpsamplingNearest2dOptions().size(Sizes({9, 4}))), X(image()));
  ON(UpsamplingBilinear2d(UpsamplingBilinear2dOptions().scale_factor(Factors({2, 3}))), X(image()));
  ON(WeightNorm(Linear(4, 3)), X(rows()));
  ON(WeightNorm(Conv2d(4, 3, 2), 1), X(image()));
  ON(SpectralNorm(Linear(4, 3), SpectralNormOptions().n_power_iterations(2).eps(1.5)), X(rows()));
  ON(SpectralNorm(ConvTranspose1d(4, 3, 2)), X(series()));
}
// clang-format on

}  // namespace
