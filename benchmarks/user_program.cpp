// A typical user's file, for measuring how long the headers take to compile.
#include <torch/torch.h>

#include <iostream>

int main() {
  torch::nn::Sequential model(torch::nn::Linear(8, 32), torch::nn::ReLU(),
                              torch::nn::Linear(32, 1));
  torch::optim::Adam optimizer(model->parameters(), torch::optim::AdamOptions(1e-2));
  torch::Tensor inputs = torch::randn({64, 8});
  torch::Tensor targets = inputs.sum(1, true);
  torch::Tensor loss;
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    loss = torch::mse_loss(model->forward(inputs), targets);
    loss.backward();
    optimizer.step();
  }
  std::cout << "loss " << loss.item<float>() << '\n';
}
