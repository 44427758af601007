from .batched_lasso import lasso as lasso
from .matrices import eigh as eigh
from .matrices import gram as gram
from .matrices import knn as knn
from .matrices import knn_graph as knn_graph
from .matrices import rbf_kernel as rbf_kernel
from .matrices import squared_distances as squared_distances
from .paths import shortest_paths as shortest_paths
