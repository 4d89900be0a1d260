# Push the image to your registry and name it below, enter the PACS in cadnode.toml, then:
#   kubectl create secret generic cadnode --from-file=database_url
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nodes.yaml, services.yaml, spool.yaml]
images:
  - {name: cadnode, newName: registry.example/cadnode, newTag: 1.0.0}
configMapGenerator:
  - name: cadnode
    files: [cadnode.toml]
